"""Pure JAX functions for one run, the forms of the loss, and their small numerics."""
