"""The loss as an optimiser sees it: `loss / loss_scale`, as a function of `params / scale`."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from landscape.kernels.objective import Objective
from landscape.optimisers.levenberg_marquardt import LinearModel

_MAX_ROUNDING = 1e-5  # of the loss. A gain above this is never put down to rounding


@dataclass(frozen=True)
class ScaledObjective:
    """The `ScaledLoss` of an optimiser family, on one batch."""

    objective: Objective
    scale: Any
    loss_scale: jax.Array
    batch: Any

    @property
    def is_approximate(self) -> bool:
        return self.objective.form.is_approximate

    def value(self, position: Any) -> jax.Array:
        """An optimiser may differentiate it, and must find no slope along a fixed parameter."""
        params = self._params(position)
        trained = self.objective.without_fixed(jax.tree.map(lambda p: p - lax.stop_gradient(p), params))
        return (
            self.objective.value(jax.tree.map(jnp.add, lax.stop_gradient(params), trained), self.batch)
            / self.loss_scale
        )

    def trial_value(self, position: Any) -> jax.Array:
        return self.objective.rough_value(self._params(position), self.batch)[0] / self.loss_scale

    def gradient(self, position: Any) -> tuple[Any, jax.Array]:
        raw = self.objective.gradient(self._params(position), self.batch)
        gradient = jax.tree.map(lambda slope, scale: slope * (scale / self.loss_scale), raw, self.scale)
        return gradient, jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(raw)))

    def linearise(self, position: Any) -> tuple[jax.Array, Any, LinearModel, jax.Array]:
        layout = self.objective.layout
        scale = layout.flatten(self.scale)
        loss, gradient, model = _linearised(self.objective, layout.flatten(position) * scale, self.batch)
        scaled = layout.unflatten(gradient * scale / self.loss_scale)
        return loss / self.loss_scale, scaled, model.rescaled(scale, self.loss_scale), jnp.isfinite(gradient.sum())

    def _params(self, position: Any) -> Any:
        return jax.tree.map(jnp.multiply, position, self.scale)


def _linearised(objective: Objective, vector: jax.Array, batch: Any) -> tuple[jax.Array, jax.Array, LinearModel]:
    """A curve's loss and gradient, and its model for Levenberg–Marquardt."""
    trained, (low, high) = jnp.asarray(objective.is_free), objective.limits
    if objective.form.is_approximate or objective.penalty:
        loss, *free_parts = objective.derivatives(vector, batch, gauss_newton=True)
        gradient, hessian = map(objective.over_all, free_parts)
        rounding = objective.rough_value(objective.layout.unflatten(vector), batch)[1]
        return loss, gradient, LinearModel(hessian, jnp.diag(hessian), low, high, trained, rounding)
    residuals, slopes = objective.residuals(vector, batch), objective.jacobian(vector, batch).T
    if objective.fixed:
        slopes = jnp.zeros((len(vector), *residuals.shape), vector.dtype).at[objective.free].set(slopes)
    weight = 2 / jnp.asarray(residuals.shape[0], vector.dtype)
    loss, diagonal = (residuals**2).sum() * weight / 2, (slopes * slopes).sum(axis=1) * weight
    # Terms that cancel in the model leave the loss far fewer digits than its own size suggests.
    rounding = jnp.minimum(
        jnp.finfo(vector.dtype).eps * (abs(vector) * jnp.sqrt(diagonal * loss)).sum(), _MAX_ROUNDING * loss
    )
    hessian, root = slopes @ slopes.T * weight, jnp.sqrt(weight)
    model = LinearModel(hessian, diagonal, low, high, trained, rounding, slopes * root, residuals * root)
    return loss, slopes @ residuals * weight, model
