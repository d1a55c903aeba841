"""The schema, statuses, kinds and summaries of results. No JAX."""
