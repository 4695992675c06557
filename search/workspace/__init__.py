"""The folder that holds all state: datasets, the cache and the databases."""
