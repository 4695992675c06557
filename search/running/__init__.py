"""Running a search on Ray: the driver, its schedule and the workers."""
