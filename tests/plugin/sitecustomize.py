"""Runs in each process that a test starts. Collecting garbage would take a quarter of the time of its imports."""

import gc

gc.set_threshold(200_000)
