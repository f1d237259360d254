"""Facts in, findings out. Start at `verify`, which lists every rule."""
