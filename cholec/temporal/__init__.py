"""Causal phase models over per-sample features."""
