"""Parsing, and what a formula's structure tells: linear parameters, waves, magnitudes and its simplest form."""
