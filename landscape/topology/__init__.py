"""What lies between the minima, and how they move: saddles, passes, branches and folds."""
