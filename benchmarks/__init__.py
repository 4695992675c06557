"""Measurements. `python -m benchmarks.speed` prints the table of docs/performance.md."""
