"""Scores for phases and tools, and intervals over videos."""
