import jax.numpy as jnp
import numpy as np
import pytest
from support import statuses

import landscape as ls


def morse(points):
    first, second = np.triu_indices(len(points), 1)
    return ((1 - jnp.exp(3 * (1 - jnp.linalg.norm(points[first] - points[second], axis=1)))) ** 2 - 1).sum()


def mapped(loss, shape):
    cluster = ls.Problem(lambda p, _: loss(p), np.random.default_rng(0).uniform(-1, 1, shape))
    return ls.basins(cluster, ls.sample(dict.fromkeys(cluster.start, (-1, 1)), 24), ls.Descent("lbfgs"))


@pytest.mark.parametrize(
    ("loss", "shape", "energy"),
    [(morse, (3, 2), -3), (lambda p: morse(p.T), (3, 4), -6)],
    ids=["a triangle", "a tetrahedron, by columns"],
)
@pytest.mark.further(after=1)
def test_a_shape_is_one_minimum_however_it_is_turned_or_numbered(loss, shape, energy):
    result = mapped(loss, shape)
    assert statuses(result) == {"minimum": 24}
    assert result.minimum_loss.values == pytest.approx([energy])


@pytest.mark.further
def test_charges_in_a_trap_may_turn_but_not_shift():
    def trapped(points):
        return (points**2).sum() + (1 / jnp.linalg.norm(points - jnp.roll(points, 1, axis=0), axis=1)).sum()

    # On a circle of radius r, the energy is 3r² + √3/r.
    radius = (np.sqrt(3) / 6) ** (1 / 3)
    assert mapped(trapped, (3, 2)).minimum_loss.values == pytest.approx([3 * radius**2 + np.sqrt(3) / radius])
