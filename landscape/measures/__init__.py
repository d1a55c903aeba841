"""Basin entropy, the uncertainty exponent and robustness, from results alone. No JAX."""
