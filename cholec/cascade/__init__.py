"""Calibration, the decoding rule and the choice of its settings."""

from cholec.cascade.rule import decode

__all__ = ["decode"]
