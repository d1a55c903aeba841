"""Arithmetic that XLA can vectorise, and the choice of precision."""
