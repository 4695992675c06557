"""Registered models: promoting, packaging, loading and predicting with them."""
