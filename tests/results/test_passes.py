import numpy as np
import pytest

from landscape.results.topology import passes


@pytest.mark.parametrize("seed", range(20))
def test_the_lowest_ways_are_those_of_floyd_and_warshall(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 12)
    joins = rng.integers(-1, count, (rng.integers(0, 2 * count), 2))
    expected = np.full((count, count), np.inf)
    for saddle, (first, second) in reversed(list(enumerate(joins))):
        if min(first, second) >= 0:
            expected[first, second] = expected[second, first] = saddle
    for middle in range(count):
        expected = np.minimum(expected, np.maximum(expected[:, [middle]], expected[middle]))
    np.fill_diagonal(expected, np.inf)

    highest = passes.highest_saddles(count, joins)
    np.testing.assert_array_equal(highest, np.where(np.isinf(expected), -1, expected))
    assert sum(len(group) * (len(group) - 1) for group in passes.islands(highest)) == np.isfinite(expected).sum()
    for start, end in np.argwhere(highest >= 0):
        here, way = start, passes.crossings(highest, joins, start, end)
        for saddle, side in way:
            assert joins[saddle, side] == here
            here = joins[saddle, 1 - side]
        assert (here, max(saddle for saddle, _ in way)) == (end, expected[start, end])
