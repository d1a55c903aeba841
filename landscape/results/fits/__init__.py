"""The results of `fit`, for one series and for many."""
