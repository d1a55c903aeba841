"""Slices, curvature and training of problems with many parameters."""
