"""The outside world, read into Charts."""
