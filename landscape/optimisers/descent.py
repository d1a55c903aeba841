"""What the user asks of an optimiser."""

import inspect
from collections.abc import Hashable, Mapping, Sized
from dataclasses import dataclass
from functools import cache, partial
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
import optax
import optax.contrib

from landscape.errors import InputError, listing, whole_number
from landscape.optimisers.families import ADAPTIVE, GRADIENT_DESCENT, LEAST_SQUARES, LINE_SEARCH, Family
from landscape.optimisers.levenberg_marquardt import lm
from landscape.optimisers.spec import SCHEDULES, Factory, OptimizerSpec

MAX_STEPS = 2**31 - 1
PRECISIONS = ("auto", "float32", "float64")
_FAMILIES: dict[Any, Family] = {optax.sgd: GRADIENT_DESCENT, lm: LEAST_SQUARES}
_WITH_NESTEROV = {optax.sgd: "nesterov", optax.adam: "nadam", optax.adamw: "nadamw"}


@dataclass(frozen=True, init=False)
class Descent:
    """An optimiser, and how to run it.

    Args:
        optimizer: An optax factory or its name, "nesterov", or "lm" for Levenberg–Marquardt.
        learning_rate: A number or an optax schedule, with which it runs on the raw parameters. With none, the problem
            is centred and scaled, and the rate comes from its curvature.
        steps: By default, a number that suits the rate.
        batch_size: By default, all the rows. Smaller batches are reshuffled each epoch.
        seed: For the shuffles, and for any noise of the optimiser's own.
        schedule: A decay over the run: "cosine", "linear" or "exponential".
        precision: "float32" or "float64". By default, float32 wherever that changes no answer.
        **arguments: Go to the factory, as `momentum` does.

    >>> Descent(optax.sgd, learning_rate=0.01, momentum=0.9).arguments
    {'learning_rate': 0.01, 'momentum': 0.9}
    >>> Descent("nesterov", 0.01, momentum=0.9).name
    'nesterov'
    """

    optimizer: Factory
    arguments: Mapping[str, Any]
    steps: int | None
    batch_size: int | None
    seed: int
    schedule: str | None
    precision: str

    def __init__(
        self,
        optimizer: Factory | str = optax.sgd,
        learning_rate: float | optax.Schedule | None = None,
        *,
        steps: int | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        schedule: str | None = None,
        precision: str = "auto",
        **arguments: Any,
    ) -> None:
        factory, bound = _unwrap(optimizer)
        bound |= arguments.pop("arguments", {})  # how dataclasses.replace passes them
        given = bound | ({} if learning_rate is None else {"learning_rate": learning_rate}) | arguments
        # None is passed on only where it overrules a default, as in linesearch=None.
        given = {k: v for k, v in given.items() if v is not None or _default(factory, k) is not None}
        if _default(factory, "key") is None and "key" in _signature(factory):
            given.setdefault("key", 0)
        if factory is optax.sgd:
            given.setdefault("momentum", 0.0)
        if schedule is not None and schedule not in SCHEDULES:
            raise InputError(f"There is no schedule {schedule!r}. The schedules are {listing(list(SCHEDULES))}.")
        if schedule is not None and (
            callable(given.get("learning_rate")) or "learning_rate" not in _signature(factory)
        ):
            raise InputError(f"The {schedule} schedule needs a learning rate that is a number.")
        check_precision(precision)
        fields = {
            "optimizer": factory,
            "arguments": {name: _plain_number(value) for name, value in given.items()},
            "steps": None if steps is None else whole_number("steps", steps, 0, MAX_STEPS),
            "batch_size": None if batch_size is None else whole_number("batch_size", batch_size),
            "seed": whole_number("seed", seed, 0),
            "schedule": schedule,
            "precision": precision,
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)
        if not callable(rate := self.arguments.get("learning_rate", 1)) and not isinstance(rate, Real):
            several = (
                " To try several, make learning_rate an axis." * isinstance(rate, Sized) * (not isinstance(rate, str))
            )
            raise InputError(f"learning_rate must be a number or an optax schedule, not {rate!r}.{several}")
        for name, value in self.arguments.items():
            self.check_argument(name, value)

    @property
    def name(self) -> str:
        if self.arguments.get("nesterov") and self.optimizer in _WITH_NESTEROV:
            return _WITH_NESTEROV[self.optimizer]
        return getattr(self.optimizer, "__name__", "optimizer").strip("<>")

    @property
    def nominal_family(self) -> Family:
        """As far as the factory tells. Labels rest on the family that its updates show, since a lambda can hide any."""
        if "linesearch" in _signature(self.optimizer):
            return LINE_SEARCH
        return _FAMILIES.get(self.optimizer, ADAPTIVE) if isinstance(self.optimizer, Hashable) else ADAPTIVE

    @property
    def own_arguments(self) -> dict[str, Any]:
        """Those that its name does not already say."""
        implied = ("nesterov",) if self.optimizer is optax.sgd else ()
        return {name: value for name, value in self.arguments.items() if name not in implied}

    def stability_limit(self, sharpness: Any) -> Any:
        """The largest rate that holds a minimum of this sharpness, or None if that is not known for this optimiser."""
        limit = self.nominal_family.stability_limit
        return limit and limit(sharpness, self.arguments["momentum"], bool(self.arguments.get("nesterov")))

    @property
    def is_stock(self) -> bool:
        """Whether it is one of optax's or ours, with plain arguments, so that those say all that it computes."""
        is_plain = all(isinstance(value, Real | str | None) for value in self.arguments.values())
        return is_plain and any(self.optimizer is factory for factory in _factories().values())

    @property
    def argument_names(self) -> list[str]:
        return list(_signature(self.optimizer))

    def takes(self, name: str) -> bool:
        signature = _signature(self.optimizer)
        return name in signature or any(item.kind is item.VAR_KEYWORD for item in signature.values())

    def check_argument(self, name: str, value: Any) -> None:
        if not self.takes(name):
            raise InputError(f"{self.name} has no argument {name!r}. It has {listing(self.argument_names)}.")
        if isinstance(_default(self.optimizer, name), bool) and isinstance(value, str):
            raise InputError(f"{name} is true or false, not {value!r}.")
        if not isinstance(value, Real | np.ndarray):
            return
        values = np.asarray(value, float)
        if not np.isfinite(values).all():
            raise InputError(f"{name} must be finite.")
        if name in ("learning_rate", "damping") and values.min() <= 0:
            raise InputError(f"{name} must be above 0, not {values.min():g}.")
        if name == "momentum" and (values.min() < 0 or values.max() > 1):
            raise InputError("momentum must lie between 0 and 1.")

    def is_real_number(self, name: str) -> bool:
        """Whether an argument can change without recompiling. Flags and counts shape the optimiser, and cannot."""
        default, value = _default(self.optimizer, name), self.arguments.get(name, 0.0)
        if isinstance(default, Integral) or name in ("key", "seed"):
            return isinstance(self.arguments.get(name), float)
        if isinstance(value, Integral):  # a count, unless it stands where a real number is expected
            return not isinstance(value, bool) and (isinstance(default, float) or name in ("learning_rate", "momentum"))
        return isinstance(value, Real)

    def spec(self) -> OptimizerSpec:
        static = {name: value for name, value in self.arguments.items() if not self.is_real_number(name)}
        return OptimizerSpec(self.optimizer, tuple(sorted(static.items())), self.schedule, self.nominal_family)


def check_is_descent(descent: object) -> None:
    if not isinstance(descent, Descent):
        raise InputError("Describe the optimiser with ls.Descent, as in ls.Descent(optax.adam, learning_rate=0.01).")


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise InputError(f"There is no precision {precision!r}. Choose from {listing(PRECISIONS)}.")


def _signature(factory: Factory) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(factory).parameters


def _default(factory: Factory, name: str) -> Any:
    default = getattr(_signature(factory).get(name), "default", None)
    return None if default is inspect.Parameter.empty or name == "learning_rate" else default


@cache
def _factories() -> dict[str, Factory]:
    def with_rates(module: Any) -> dict[str, Factory]:
        found = {name: item for name, item in vars(module).items() if inspect.isfunction(getattr(item, "func", item))}
        return {name: item for name, item in found.items() if "learning_rate" in _signature(item)}

    found = with_rates(optax.contrib) | with_rates(optax) | {"polyak_sgd": optax.polyak_sgd}
    named = {name: item for name, item in found.items() if not name.startswith("scale_by")}
    return named | {"nesterov": partial(optax.sgd, nesterov=True), "lm": lm}


def _unwrap(optimizer: Factory | str) -> tuple[Factory, dict[str, Any]]:
    """The factory itself, and the arguments that came bound to it."""
    if isinstance(optimizer, str):
        if optimizer not in _factories():
            known = listing(sorted(_factories()), most=99)
            raise InputError(f"There is no optimiser {optimizer!r}. The optimisers are {known}.")
        optimizer = _factories()[optimizer]
    if isinstance(optimizer, partial) and not optimizer.args:
        return optimizer.func, dict(optimizer.keywords)
    if not callable(optimizer):
        raise InputError("Give the optimiser's factory and its arguments apart, as in Descent(optax.adam, 0.01).")
    return optimizer, {}


def _plain_number(value: Any) -> Any:
    is_scalar = isinstance(value, np.generic | np.ndarray | jax.Array) and not value.ndim
    return value.item() if is_scalar and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key) else value
