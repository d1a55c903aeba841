"""What a minimum's sharpness says about the rates that can hold it."""

from typing import Any

from landscape.results.settings import DescentSettings


def stability_limit(sharpness: Any, momentum: Any = 0.0, nesterov: bool = False) -> Any:
    """The largest learning rate at which descent stays in a minimum.

    Args:
        sharpness: λ, the Hessian's largest eigenvalue there.
        momentum: ρ.
        nesterov: Whether the momentum is Nesterov's.

    Returns:
        2(1 + ρ)/λ, and 1 + 2ρ times less for Nesterov.

    >>> stability_limit(4.0, momentum=0.5)
    0.75
    """
    return 2 * (1 + momentum) / (sharpness * (1 + 2 * momentum * nesterov))


def has_stability_limit(descent: DescentSettings) -> bool:
    """Whether a recorded run is plain, heavy-ball or Nesterov descent, at a rate that is in the user's own units."""
    return descent["optimizer"] in ("sgd", "nesterov") and descent["scaling"] == "none"


def is_nesterov(descent: DescentSettings) -> bool:
    return descent["optimizer"] == "nesterov"
