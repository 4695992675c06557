"""The product against the baselines in benchmarks/plain, one module for each kind of work."""
