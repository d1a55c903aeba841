"""Axes, the executor, the driver that packs, steps and drops runs, and the one way to run a job."""
