"""The Chart and the clinical knowledge that reads it. No I/O but its own tables."""
