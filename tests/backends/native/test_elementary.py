"""Against NumPy's functions in extended precision."""

import jax.numpy as jnp
import numpy as np
import pytest
from support import natively, special_values

NAMES = "sin cos tan exp exp2 expm1 log log2 log1p sinh cosh tanh arctan arcsin arcsinh cbrt power"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", NAMES.split())
def test_a_function_is_within_a_few_last_places_over_its_whole_range(name, dtype):
    rng, info, special, count = np.random.default_rng(0), np.finfo(dtype), special_values(dtype), 20_000
    top = np.log(float(info.max))
    x = np.concatenate(
        [
            3 * rng.normal(size=count),
            rng.uniform(-1.5, 1.5, count) * top,
            rng.choice([-1, 1], count) * np.exp(rng.uniform(-0.95, 0.999, count) * top),
            np.pi / 2 * np.arange(count),
            np.repeat(special, len(special)),
        ]
    ).astype(dtype)
    y = np.append(5 * rng.normal(size=4 * count), np.tile(special, len(special))).astype(dtype)
    given = (x, y) if name == "power" else (x,)
    found = natively(getattr(jnp, name), *given)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(*(item.astype(np.longdouble) for item in given))
        rounded, error = exact.astype(dtype), np.abs(found - exact)
        # Before it had a primitive of its own, JAX made exp2 from a rounded product.
        places = np.maximum(np.abs(x), 4) if name == "exp2" else 4
        is_close = error <= places * np.spacing(np.abs(rounded)) + 2 * info.tiny
    assert (is_close | (found == rounded) | (np.isnan(found) & np.isnan(rounded))).all()
