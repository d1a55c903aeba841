"""The part of an optimiser that is compiled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import optax

from landscape.optimisers.families import Family

Factory = Callable[..., optax.GradientTransformation]
NOISE_SEED = "noise seed"
"""Among a run's arguments, but not for the factory: it is folded into any random key in the optimiser's state."""
# Each multiplies the learning rate, as a function of the share of the run that has passed.
SCHEDULES: dict[str, optax.Schedule] = {
    "cosine": optax.cosine_decay_schedule(1.0, decay_steps=1),
    "linear": optax.linear_schedule(1.0, 0.0, transition_steps=1),
    "exponential": optax.exponential_decay(1.0, transition_steps=1, decay_rate=0.01),
}


@dataclass(frozen=True, eq=False)
class OptimizerSpec:
    """Its other real-valued arguments arrive with each run."""

    factory: Factory
    static: tuple[tuple[str, Any], ...]
    schedule: str | None
    family: Family
    extras: tuple[str, ...] = ()
    """What its update takes beyond the gradient."""
    code: str = ""
    """For one that is not stock, a digest of what it computes. Its functions may read globals that change."""

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OptimizerSpec) and self._identity == other._identity

    @property
    def _identity(self) -> Any:
        return self.code or (self.factory, repr(self.static), self.schedule), self.family, self.extras

    def build(self, arguments: Mapping[str, jax.Array], steps: jax.Array) -> optax.GradientTransformationExtraArgs:
        given: dict[str, Any] = {name: value for name, value in arguments.items() if name != NOISE_SEED}
        given |= self.static
        if self.schedule is not None:
            decay = SCHEDULES[self.schedule]
            given["learning_rate"] = lambda count: arguments["learning_rate"] * decay(count / steps)
        return optax.with_extra_args_support(self.factory(**given))
