"""The command line. Its modules import JAX only once a command runs."""
