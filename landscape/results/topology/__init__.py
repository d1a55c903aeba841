"""Results of saddles, continuation and edges: the ways through them, and their tables for people and programs."""
