"""Pure functions of one point: evaluate, descend, settle."""
