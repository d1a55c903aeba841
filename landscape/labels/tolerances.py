"""The margins by which a change must exceed its rounding before a label rests on it."""

LIKELY = 10
"""Times an estimate of rounding: a smaller change may well be nothing else."""
IN_VALLEY = 1e-2
"""Of the loss's scale: how far above a valley's end a run may be, and still have got there."""
SURE = 100
"""A larger change is surely real."""
NEWTON_NOISE = 30
"""Times the noise that Newton's method measures, which is one sample and not a bound."""
