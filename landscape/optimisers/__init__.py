"""`Descent`, the optimiser families, Levenberg–Marquardt and minibatches."""
