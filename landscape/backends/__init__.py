"""Compiling a kernel for a tile of runs, and the devices that run it."""
