"""The contract of a kind of result."""

import json

import numpy as np
import pytest
from examples import RESULTS
from matplotlib.figure import Figure
from support import MOMENTUM

import landscape as ls
from landscape.results import kinds
from landscape.results.records import as_json
from landscape.results.rows import as_table

WELLS = ls.Problem(lambda p, _: ((p**2 - 1) ** 2).sum(), np.array([0.5, -0.7, 2.0]))
EXAMPLES = {
    "grid": lambda: RESULTS["contours"],
    "descent": lambda: RESULTS["paths"],
    "basins": lambda: RESULTS["map"],
    "comparison": lambda: RESULTS["comparison"].isel(optimizer=0),
    "boundary": lambda: RESULTS["boundaries"],
    "edges": lambda: RESULTS["edges"],
    "saddles": lambda: RESULTS["saddles"],
    "way": lambda: RESULTS["way"],
    "continuation": lambda: RESULTS["branches"],
    "fit": lambda: RESULTS["fit"],
    "series": lambda: RESULTS["series"],
    "path": lambda: RESULTS["runs"],
    "training": lambda: ls.train(WELLS, {"learning_rate": [0.01, 0.1, 1]}, ls.Descent(steps=20)),
    "uncertainty": lambda: ls.uncertainty_exponent(np.add.outer(np.arange(64), np.arange(64)) > 50),
    "spectrum": lambda: ls.spectral_density(WELLS, 2, 3),
    "sharpness": lambda: ls.sharpness_along(WELLS, [WELLS.params, 2 * WELLS.params], MOMENTUM),
}


@pytest.mark.parametrize(
    "kind", [kind for kind in vars(kinds).values() if isinstance(kind, kinds.Kind)], ids=lambda kind: kind.name
)
def test_a_kind_has_its_schema_its_summary_its_csv_and_its_figure(kind):
    result = EXAMPLES[kind.name]()
    assert kinds.kind_of(result) is kind
    if kind.per_point:
        assert set(json.loads(result.settings)["axes"]) <= set(result[kind.per_point].coords)
    for name, flags in kind.flags.items():
        assert result[name].flag_meanings == flags["flag_meanings"]
    assert len(kind.part("summary")(result)) >= 2
    assert json.loads(as_json(result))["settings"] == json.loads(result.settings)
    assert len(as_table(result)) >= 2
    ls.plot(result, ax := Figure().add_subplot())
    assert ax.lines or ax.collections or ax.images


def test_a_kind_that_nothing_defines_still_loads_and_is_named(tmp_path):
    ls.save(RESULTS["curve"].assign_attrs(kind="foreign"), tmp_path / "other.nc")
    with pytest.raises(ls.InputError, match="of the kind 'foreign'"):
        ls.plot(ls.load(tmp_path / "other.nc"))
