"""One model fitted to many series, side by side."""
