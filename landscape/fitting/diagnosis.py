"""Why one run misses the best fit, in a few plain lines."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import listing, option, worded
from landscape.fitting.advice import Advice, TrialRuns, with_rate
from landscape.fitting.barriers import Saddles, barrier_between, collapsed, in_words
from landscape.fitting.frequencies import scannable_waves
from landscape.optimisers.descent import Descent
from landscape.problems.curves import columns_of, is_curve
from landscape.problems.problem import Problem
from landscape.results import schema, scores, summary
from landscape.results.records import dumped, run_records
from landscape.results.status import Status
from landscape.sweep.evaluator import Evaluator

_BADLY_SCALED = 1e4  # the ratio of sizes at which plain descent no longer gets there


@dataclass(frozen=True)
class Diagnosis:
    causes: dict[str, str]
    """What is wrong or risky, by name and in a sentence."""
    advice: list[Advice]
    run: xr.Dataset
    """The user's own run, labelled."""
    best_params: dict[str, float]
    best_loss: float
    reaches_best: bool
    stability_limit: float | None
    """The highest rate that holds the best fit, for descent at a rate of the user's own."""
    digits: Any = field(default=6, repr=False)
    """Those of each parameter that it takes to give the best loss."""
    why: dict[str, Any] = field(default_factory=dict)
    """As far as they are known: the losses of the run's `well`, of its `rim` and of the `pass` to the best fit, the
    `barrier`, and the amplitudes that `collapsed`."""

    def __str__(self) -> str:
        end = summary.assignments(self.run["final_params"].to_series().items(), self.digits)
        lines = [*["No fit was found.", ""] * ("no minimum" in self.causes), *summary.describe(self.run), ""]
        if self.run["status"] != Status.DIVERGED:
            lines.append(f"Your run ends at loss {self.run['final_loss'].item():.6g}, with {end}.")
        if self.best_params:
            best = summary.assignments(self.best_params.items(), self.digits)
            lines.append(f"The best fit has loss {self.best_loss:.6g}, with {best}.")
        lines += ["", *(f"{name.capitalize()}: {text}" for name, text in self.causes.items())]
        lines += in_words(self.why)
        if not self.causes:
            lines.append("Your run reaches the best fit. There is nothing to change.")
        elif self.advice:
            lines += [
                "",
                "Each of these was run, and reaches the best fit:",
                *(f"- {item.text}" for item in self.advice),
            ]
        elif self.best_params and not self.reaches_best:
            lines += ["", "No change of start, rate or optimiser that was tried reaches the best fit. Start from it."]
        return "\n".join(lines)


def explain(
    problem: Problem,
    descent: Descent,
    run: xr.Dataset,
    overview: xr.Dataset,
    basins: Callable[..., xr.Dataset],
    saddles: Saddles,
) -> Diagnosis:
    """From the user's own labelled `run`, and an `overview` that has the best fit. Changes are tried with `basins`."""
    found = min(
        (result for result in (overview, run) if result.sizes["minimum"]),
        key=lambda r: r["minimum_loss"].values[0],
        default=None,
    )
    scale = schema.descents(overview)[""]["loss_scale"]
    lowest = min(
        (record for result in (overview, run) if (record := schema.settings(result).get("lowest"))),
        key=lambda record: record["loss"],
        default={"loss": np.inf, "status": ""},
    )
    least = np.inf if found is None else found["minimum_loss"].values[0]
    is_lower = lowest["loss"] + scores.tie_at(lowest["loss"], scale) < least
    if is_lower and lowest["status"] == Status.RUNAWAY.label:
        cause = (
            f"the loss keeps falling, to {lowest['loss']:.6g} or below, as parameters grow without end. This is a "
            "runaway, and no start or rate can mend it. The model may lack a term, such as a trend, or have one too "
            "many."
        )
        return Diagnosis({"no finite best fit": cause}, [], run, {}, np.nan, False, None)
    if found is None:
        return Diagnosis({"no minimum": "no start that was tried reaches one."}, [], run, {}, np.nan, False, None)

    best: Any
    loss: Any
    if is_lower:  # the best that is known, though no run holds it
        best, loss, sharpness, digits = lowest["params"], lowest["loss"], np.nan, np.array(12)
    else:
        losses, params = summary.without_noise(found)
        best, loss = dict(zip(problem.layout.names, params[0].tolist(), strict=True)), float(losses[0])
        sharpness, digits = found["minimum_sharpness"].values[0], summary.digits_of(found, 6)[0]
    trials = TrialRuns(best, loss, scale, basins)
    case = _Case(problem, descent, run, trials, sharpness)
    case.examine()
    why: dict[str, Any] = {}
    if not trials.in_best_basin(run):
        if run["status"] == Status.MINIMUM and not is_lower:
            why = barrier_between(problem, run, found, saddles)
        if shrunk := collapsed(problem, case.start, run["final_params"].to_series().to_dict(), best):
            why["collapsed"] = shrunk
    return Diagnosis(
        case.causes, case.advice, run, trials.best, trials.loss, bool(trials.arrived(run)), case.limit, digits, why
    )


@dataclass(eq=False)
class _Case:
    problem: Problem
    descent: Descent
    run: xr.Dataset
    trials: TrialRuns
    sharpness: float
    causes: dict[str, str] = field(default_factory=dict)
    advice: list[Advice] = field(default_factory=list)

    @property
    def start(self) -> dict[str, float]:
        return schema.settings(self.run)["problem"]["start"] or self.problem.start

    @property
    def rate(self) -> float | None:
        rate = self.descent.arguments.get("learning_rate")
        return float(rate) if isinstance(rate, Real) else None

    @property
    def limit(self) -> float | None:
        return self.descent.stability_limit(float(self.sharpness)) if self.rate and self.sharpness > 0 else None

    def examine(self) -> None:
        if self.trials.arrived(self.run):
            self._name_aliases()
            self._name_luck()
            return
        descent, status = self.descent, Status(self.run["status"].item())
        undefined = not np.isfinite(Evaluator.of(self.problem, 1).plain.losses(self.problem.vector[None])[0])
        too_fast = bool(self.limit and self.rate and self.rate >= self.limit and not descent.schedule)
        if undefined:
            self.causes["undefined start"] = "the loss is NaN or infinite at the start, so no step can be taken."
        elif self.rate and (too_fast or status in (Status.DIVERGED, Status.OSCILLATING)):
            descent = self._lower_the_rate(too_fast)
        run = self.run if descent is self.descent else self.trials.run(self.problem, descent)
        if not self.trials.arrived(run):
            if not undefined:
                self._name_the_end(
                    run, "" if run is self.run else f"even at rate {descent.arguments['learning_rate']:g}, "
                )
            self._move_the_start(descent, run)
        self._name_bad_scaling()
        if not self.advice or self.causes.keys() & {"bad scaling", "slow"}:
            self._change_the_optimiser()

    def _offer(self, text: str, problem: Problem, descent: Descent) -> bool:
        if advice := self.trials.checked(text, problem, descent):
            self.advice.append(advice)
        return advice is not None

    def _lower_the_rate(self, too_fast: bool) -> Descent:
        assert self.rate is not None
        outcome = {Status.DIVERGED: ", and the run blows up", Status.OSCILLATING: ", and the run oscillates"}
        ending = outcome.get(Status(self.run["status"].item()), "")
        self.causes["rate too high"] = (
            f"{self.rate:g} is above the stability limit of {self.limit:.3g} at the best fit{ending}."
            if too_fast
            else f"{self.rate:g} is too much for the slopes on the way{ending}."
        )
        highest = min(self.limit or np.inf, self.rate) / 2
        for lower in (with_rate(self.descent, highest / 10**power) for power in range(3)):
            if self._offer(f"Lower the rate: {_as_typed(lower)}", self.problem, lower):
                return lower
        return with_rate(self.descent, highest)

    def _name_the_end(self, run: xr.Dataset, even: str) -> None:
        status, names = Status(run["status"].item()), run["parameter"].values
        if self.trials.in_best_basin(run):
            self.causes["slow"] = (
                f"{even}the run is in the right basin, but has not arrived after {run['steps'].item():,} steps."
            )
        elif status == Status.MINIMUM:
            where = summary.assignments(
                zip(names, summary.without_noise(run)[1][0], strict=True), summary.digits_of(run)[0]
            )
            self.causes["wrong basin"] = (
                f"{even}the run leads to a local minimum of loss {run['minimum_loss'].item():.6g}, at {where}."
            )
            if "minimum_at_bound" in run and run["minimum_at_bound"].any():
                stuck = names[run["minimum_at_bound"].values[0]].tolist()
                self.causes["stuck on a bound"] = f"the way down leads out of the bounds of {listing(stuck)}."
                bounds = {name: span for name, span in self.problem.bounds.items() if name not in stuck}
                if set(stuck) <= {wave.phase for wave in scannable_waves(self.problem)}:
                    text = f"Remove the bounds of {listing(stuck)}, since a phase wraps round by itself"
                    self._offer(text, replace(self.problem, bounds=bounds), self.descent)
        else:
            name, text = _ENDS[status]
            self.causes[name] = even + text

    def _move_the_start(self, descent: Descent, run: xr.Dataset) -> None:
        if self.trials.in_best_basin(run):
            if descent.steps is not None:
                self._offer(
                    f"Give it more steps: leave out {option('steps')}", self.problem, replace(descent, steps=None)
                )
            return
        if moved := self.trials.nearest_start(self.problem, descent, self.start):
            also = "" if descent is self.descent else worded(" and ", " ") + _as_typed(descent)
            text = f"Take the nearest start that works: {_as_options(moved)}{also}"
            self.advice.append(Advice(text, self.problem.start_at(moved), descent))

    def _name_bad_scaling(self) -> None:
        best, start, faults = self.trials.best, self.start, []
        free = [name for name in best if name not in self.problem.fixed]
        far = [
            n for n in free if best[n] and start[n] and abs(np.log10(abs(start[n] / best[n]))) > np.log10(_BADLY_SCALED)
        ]
        if far:
            faults.append(
                ", and ".join(f"{n} starts at {start[n]:g} where the fit needs {best[n]:.2g}" for n in far[:3])
            )
        if self.rate and len(free) > 1:
            at_best = self.trials.run(self.problem.start_at(best), with_rate(Descent(steps=0), 1e-300))
            units = schema.descents(at_best)[""]["units"]
            keen, dull = min(units, key=units.__getitem__), max(units, key=units.__getitem__)
            if (ratio := units[dull] / units[keen]) ** 2 > _BADLY_SCALED / 10:
                faults.append(
                    f"the fit is {ratio:.2g} times as sensitive to {keen} as to {dull}, so no one rate suits both"
                )
        if faults:
            self.causes["bad scaling"] = "; ".join(faults) + "."

    def _change_the_optimiser(self) -> None:
        is_scale_free, lm = self.descent.nominal_family.is_scale_free, Descent("lm")
        may_be_scale_free = is_curve(self.problem) and not is_scale_free
        if may_be_scale_free:
            self._offer(f"Use an optimiser that needs no scaling: {_as_typed(lm)}", self.problem, lm)
        if self.rate or is_scale_free:
            self._offer(f"Let the problem be centred and scaled: {_as_typed(Descent())}", self.problem, Descent())
        if may_be_scale_free and not self.advice:
            self._move_the_start(lm, self.trials.run(self.problem, lm))

    def _name_luck(self) -> None:
        """Levenberg–Marquardt can leap off a plateau, by steps that rounding decides."""
        if (
            self.descent.nominal_family.is_scale_free
            and self.trials.run(self.problem, Descent(steps=0))["status"] == Status.FLAT
        ):
            self.causes["plateau"] = (
                "the start is on one, or slopes down to one. This run got off it, but gradient descent stays, and so "
                "may another least-squares program."
            )
            self._name_bad_scaling()
            if moved := self.trials.nearest_start(self.problem, Descent(), self.start):
                self._offer(f"Start off the plateau: {_as_options(moved)}", self.problem.start_at(moved), self.descent)

    def _name_aliases(self) -> None:
        waves, end = scannable_waves(self.problem), self.run["final_params"].to_series().to_dict()
        simplest = np.abs([wave.omega(self.trials.best) for wave in waves])
        for wave in waves:
            if np.abs(abs(wave.omega(end)) - simplest).min() * np.ptp(columns_of(self.problem)["x"]) > np.pi:
                name = str(wave.frequency)
                self.causes["alias"] = (
                    f"{name} = {end[name]:.6g} fits exactly as well as {self.trials.best[name]:.6g}, "
                    "since the points are evenly spaced. The slower wave is the usual choice."
                )


def _as_options(start: dict[str, float]) -> str:
    pairs = [f"{name}={value!r}".removesuffix(".0") for name, value in start.items()]
    call = ", ".join(pairs) if all(name.isidentifier() for name in start) else repr(start)
    return worded(f"start_at({call})", " ".join(f"--set {pair}" for pair in pairs))


def _as_typed(descent: Descent) -> str:
    """Its rate or, if it has none, its name."""
    if rate := descent.arguments.get("learning_rate"):
        return worded(f"learning_rate={rate:g}", f"--lr {rate:g}")
    return worded(f'Descent("{descent.name}")', f"--optimizer {descent.name}") + ", with no rate"


_ENDS = {
    Status.FLAT: ("plateau", "the run is where the loss hardly changes with some parameters, so no slope leads on."),
    Status.RUNAWAY: ("runaway", "the loss levels off while parameters grow without end, away from the best fit."),
    Status.SADDLE: ("saddle", "the run stops where there is no slope but there is a way down, as symmetric starts do."),
    Status.DIVERGED: ("divergence", "the run blows up."),
    Status.OSCILLATING: ("oscillation", "the run circles a minimum that it cannot hold."),
    Status.STALLED: ("stalled", "the optimiser rests away from any minimum of the loss, as weight decay makes it."),
    Status.UNRESOLVED: ("no rest", "the run has not come to rest in any one basin."),
}


def diagnosis_as_json(diagnosis: Diagnosis) -> str:
    [run] = run_records(diagnosis.run)
    advice = [
        {
            "text": item.text,
            "start": item.problem.start,
            "optimizer": item.descent.name,
            "arguments": dict(item.descent.arguments),
        }
        for item in diagnosis.advice
    ]
    record = {
        "reaches_best": diagnosis.reaches_best,
        "causes": diagnosis.causes,
        "why": diagnosis.why,
        "advice": advice,
        "run": run | {"start": schema.settings(diagnosis.run)["problem"]["start"]},
        "best": {"loss": diagnosis.best_loss, "params": diagnosis.best_params},
        "stability_limit": diagnosis.stability_limit,
        "settings": schema.settings(diagnosis.run),
    }
    return dumped(record)
