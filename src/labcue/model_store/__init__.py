"""Model bundles, and the one path from a Chart to an assessment."""
