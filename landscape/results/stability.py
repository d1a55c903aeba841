"""What a minimum's sharpness says about the rates that can hold it."""

from typing import Any


def stability_limit(sharpness: Any, momentum: Any = 0.0, nesterov: bool = False) -> Any:
    """The largest rate at which descent stays in a minimum: 2(1 + ρ)/λ, and 1 + 2ρ times less for Nesterov.

    >>> stability_limit(4.0, momentum=0.5)
    0.75
    """
    return 2 * (1 + momentum) / (sharpness * (1 + 2 * momentum * nesterov))
