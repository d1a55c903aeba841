"""The code of docs/networks.md, as it is printed."""

import re
from pathlib import Path

import equinox as eqx
import jax.numpy as jnp
import models
import numpy as np
import pytest
from flax import linen

import landscape as ls

PAGE = (Path(__file__).parents[2] / "docs" / "networks.md").read_text()
SLICE, TRAINING, RATES = re.findall(r"```python\n(.+?)```", PAGE, re.DOTALL)


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = linen.Sequential([lambda images: images[:, 2, :, 0], linen.Dense(4), linen.relu, linen.Dense(3)])
    names = {"model": model, "variables": model.init(models.KEY, models.IMAGES), "np": np}
    names |= {"training": models.TRAIN, "test": models.TEST}
    names["network"] = ls.Problem(
        lambda p, _: (p["hidden"] - 1) ** 2 + (p["output"] - 1) ** 2, {"hidden": 0.0, "output": 0.0}
    )
    names |= dict.fromkeys(["hidden_rates", "output_rates"], np.linspace(0.1, 2, 64))
    exec(SLICE + TRAINING + RATES, names)
    assert len(SLICE.splitlines()) <= 10
    assert Path("slice.png").stat().st_size > 10_000
    assert names["outcomes"].final_loss.sel(u=0, v=0) < names["outcomes"].start_loss.sel(u=0, v=0)
    assert names["fit"].dimension == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("library", ["Flax NNX", "Equinox"])
def test_the_recipes_take_a_model_with_dropout(library):
    if library == "Equinox":
        layers = [eqx.nn.MLP(3, 2, 4, 1, key=models.KEY), eqx.nn.Dropout(0.3)]
        names = {"eqx": eqx, "model": eqx.nn.Sequential(layers)}
    else:
        nnx = models.nnx_or_skip()
        rngs = nnx.Rngs(0)
        names = {
            "nnx": nnx,
            "model": nnx.Sequential(
                nnx.Linear(3, 2, rngs=rngs), nnx.BatchNorm(2, rngs=rngs), nnx.Dropout(0.3, rngs=rngs)
            ),
        }
        names["model"].eval()
    split, merge = re.search(rf"\| {library} \| `(.+?)` \| `(.+?)` \|", PAGE).groups()
    exec(split, names)
    problem = ls.Problem(
        lambda params, _: (eval(merge, names | {"params": params})(jnp.ones(3)) ** 2).sum(), names["params"]
    )
    centre, aside = ls.grid(ls.random_plane(problem), {"u": [0, 1]}).loss.values
    assert centre == pytest.approx(float(problem.loss(names["params"], None)), rel=1e-5)
    assert aside != pytest.approx(centre, rel=0.01)
    assert ls.sharpness(problem) == pytest.approx(np.linalg.eigvalsh(models.dense_hessian(problem))[-1], rel=1e-4)
