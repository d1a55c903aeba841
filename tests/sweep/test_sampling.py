import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, kstest
from support import MOMENTUM

import landscape as ls

SPACE = {"a": (-1, 3), "learning_rate": (1e-4, 1, "log"), "momentum": [0.8, 0.9], "batch_size": (1, 4)}


@pytest.mark.parametrize("method", ["random", "sobol"])
def test_draws_have_their_distributions_and_follow_the_seed(method):
    table = ls.sample(SPACE, 3000, method=method, seed=1)
    assert kstest(table.a, "uniform", (-1, 4)).pvalue > 0.01
    assert kstest(table.learning_rate, "loguniform", (1e-4, 1)).pvalue > 0.01
    assert table.momentum.value_counts(normalize=True).to_dict() == pytest.approx({0.8: 0.5, 0.9: 0.5}, abs=0.03)
    assert table.batch_size.value_counts(normalize=True).to_dict() == pytest.approx(
        dict.fromkeys(range(1, 5), 0.25), abs=0.03
    )
    pd.testing.assert_frame_equal(table, ls.sample(SPACE, 3000, method=method, seed=1))
    assert not table.equals(ls.sample(SPACE, 3000, method=method, seed=2))


@pytest.mark.slow
def test_shares_agree_with_a_dense_map_within_their_intervals():
    box = {"a": (0.1, 2), "b": (0.05, 3)}
    cells = {
        name: np.linspace(*span, 2 * side + 1)[1::2] for (name, span), side in zip(box.items(), (48, 600), strict=True)
    }
    dense = ls.basins(ls.sinusoid(), cells, MOMENTUM)
    truth = dict(zip(dense.minimum_loss.values.round(7), dense.minimum_share.values, strict=True))
    for method, least in {"random": 0.85, "sobol": 1}.items():
        covered = []
        for seed in range(6):
            result = ls.basins(ls.sinusoid(), ls.sample(box, 1024, method=method, seed=seed), MOMENTUM)
            share = np.array([truth[loss] for loss in result.minimum_loss.values.round(7)])
            covered += ((result.minimum_share_low <= share) & (share <= result.minimum_share_high)).values.tolist()
        assert np.mean(covered) >= least
    interval = binomtest(int((result.basin == 0).sum()), 1024).proportion_ci(method="wilson")
    assert (result.minimum_share_low[0], result.minimum_share_high[0]) == pytest.approx(interval)


def test_a_random_search_equals_its_runs_taken_one_by_one():
    table = ls.sample({"learning_rate": (0.003, 0.03, "log"), "momentum": [0, 0.9], "b": (0.6, 2)}, 8)
    result = ls.basins(ls.sinusoid(), table, ls.Descent(steps=300))
    for index, row in table.iterrows():
        alone = ls.descend(
            ls.sinusoid(), {"b": [row.b]}, ls.Descent("sgd", row.learning_rate, momentum=row.momentum, steps=300)
        )
        np.testing.assert_allclose(result.final_params[index], alone.final_params[0], atol=1e-6)


@pytest.mark.parametrize(
    ("space", "options", "cause"),
    [
        ({"a": (1, 0)}, {}, "must rise"),
        ({"a": (0, 1, "log")}, {}, "above 0"),
        ({"a": (0, 1, 2)}, {}, "give a list"),
        ({"a": []}, {}, "empty"),
        ({}, {}, "a range or a list"),
        ({"a": (0, 1)}, {"method": "grid"}, "no sampling method"),
        ({"a": (0, 1)}, {"count": 10**13}, "too large"),
    ],
)
def test_bad_spaces(space, options, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.sample(space, **{"count": 4} | options)
