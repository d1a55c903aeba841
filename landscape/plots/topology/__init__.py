"""Figures of saddles, continuation and edges."""
