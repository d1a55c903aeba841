"""Guesses, frequency scans, the search for a best fit, its report, and diagnosis."""
