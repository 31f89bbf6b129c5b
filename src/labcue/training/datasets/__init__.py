"""Public cohorts, read into Charts."""
