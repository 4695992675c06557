"""One trial's chain of cached stages, and what is kept of it."""
