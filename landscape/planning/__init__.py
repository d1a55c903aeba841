"""One probe of the starts, and from it the scales, the rate and the precision."""
