"""Optuna: the record of all trials, and the choice of the next."""
