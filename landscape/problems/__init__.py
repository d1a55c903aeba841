"""Formulas, tables, built-ins and pytree losses, each made into a `Problem`."""
