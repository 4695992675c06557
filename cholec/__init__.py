"""Surgical phase recognition: data, networks, the calibrated cascade and metrics."""
