"""Wide and long tables, as people save them, to Charts."""
