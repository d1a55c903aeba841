import numpy as np
import pytest
from support import small_case

import landscape as ls


@pytest.mark.parametrize(
    ("name", "start", "descent", "cause", "words"),
    [
        ("collapse", {}, None, "wrong basin", "a = 0.0068"),
        ("frequency", {"b": 2}, None, "wrong basin", "b = 1.968"),
        ("logistic", {}, None, "plateau", "plateau"),
        ("logistic", {}, ls.Descent("sgd", 0.001), "plateau", "no slope"),
        ("tiny", {}, None, "bad scaling", "tau starts at 1 where the fit needs 5e-09"),
        ("line", {}, ls.Descent("sgd", 1e-3), "rate too high", "limit of 0.000297"),
        ("line", {}, ls.Descent("sgd", 1e-4, steps=500), "slow", "after 500 steps"),
    ],
)
@pytest.mark.further(after=1)
def test_the_cause_is_named_and_the_advice_works(name, start, descent, cause, words):
    problem, answer = small_case(name)
    found = ls.diagnose(problem.start_at(start), descent)
    assert cause in found.causes
    assert words in str(found)
    assert found.best_params == pytest.approx(answer, rel=1e-7, abs=0)
    assert found.advice
    for advice in found.advice:
        assert ls.descend(advice.problem, {}, advice.descent).final_loss < 1e-3 * problem.data[1].var()


@pytest.mark.further
def test_the_nearest_start_lies_just_inside_the_basin():
    plain = ls.Descent("sgd", 0.01)
    for start, cause, (low, high) in [(0.4, "runaway", (0.533, 0.6)), (2, "wrong basin", (1.38, 1.472))]:
        found = ls.diagnose(ls.sinusoid().start_at(b=start), plain)
        [advice] = found.advice
        assert list(found.causes) == [cause]
        assert low < advice.problem.start["b"] < high
        assert advice.problem.start["a"] == 1


@pytest.mark.further
def test_an_alias_and_a_bound():
    assert list(ls.diagnose(small_case("daily")[0].start_at(a=4, b=6, d=12)).causes) == ["alias"]
    found = ls.diagnose(small_case("phase")[0].start_at(b=1.5, c=0.5).bound(c=(0, 2 * np.pi)))
    assert "stuck on a bound" in found.causes
    assert not found.advice[0].problem.bounds


@pytest.mark.further
def test_a_good_run_and_a_hopeless_model():
    found = ls.diagnose(ls.sinusoid().start_at(b=1.2))
    assert (found.reaches_best, found.causes, found.advice) == (True, {}, [])
    x, y = small_case("line")[0].data
    assert list(ls.diagnose(ls.curve("a*exp(-x/tau) + k", x, y)).causes) == ["no finite best fit"]


def test_a_bare_loss():
    found = ls.diagnose(ls.open_problem("wells").start_at(x=2, y=0), ls.Descent("sgd", 0.01))
    assert "wrong basin" in found.causes
    assert -1 < found.advice[0].problem.start["x"] < 0


def test_the_well_the_barrier_and_the_collapse_are_named():
    found = ls.diagnose(ls.sinusoid().start_at(b=2), ls.Descent("sgd", 0.01))
    assert (found.why["well"], found.why["pass"]) == pytest.approx((0.47110916, 0.47742817), abs=1e-8)
    assert (found.why["saddles"], list(found.why["collapsed"])) == (2, ["a"])
    assert "The barrier to the best fit is 0.00632" in str(found)
    assert "The amplitude a collapsed, from 1 to 0.111" in str(found)
    assert ls.diagnose(ls.sinusoid().start_at(b=1.2), ls.Descent("sgd", 0.01)).why == {}
