"""The public sweeps, each in a file of its name, and the steps that they share."""
