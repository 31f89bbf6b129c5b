"""Cards, the CDS Hooks service and the command line."""
