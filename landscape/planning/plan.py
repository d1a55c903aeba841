"""Everything about a sweep of runs that is measured once, before it begins."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from landscape.errors import InputError
from landscape.kernels.settle import Scales, rounding_at
from landscape.kernels.stopping import StoppingCriterion
from landscape.planning.precision import Probe, descent_precision, probe_rounding
from landscape.planning.run_spec import PROBE_SIZE, RunSpec
from landscape.planning.scales import measure_scales, unit_scales
from landscape.results.scores import tie_at
from landscape.results.settings import DescentSettings, Settings
from landscape.sweep.axes import Axes, range_of
from landscape.sweep.descender import Descender
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.executor import Rows
from landscape.sweep.minimise import follow_flow
from landscape.sweep.starts import sweep_settings
from landscape.sweep.stepping import Runs
from landscape.sweep.tiles import rows_of

MAX_FREE_PARAMETERS = 200  # settling needs a dense Hessian at every step
_MANY_UNEVEN_RUNS = 4096  # enough to repay tables
_HARD_WORK = 10_000  # rows × parameters², at which the valleys of a search take many seconds
_SIMPLEST = 5  # in place of parameters², where the model itself is most of the work
_CLEARLY_WORSE = 100  # in χ²
_MAX_PROBED_NUMBERS = 2**22  # a network's probe has fewer starts
_TIED = 10  # roundings


@dataclass(frozen=True, eq=False)
class Plan(RunSpec):
    """Plain data: reading it compiles and runs nothing."""

    evaluator: Evaluator
    """In centred parameters."""
    probe: Probe
    scales: Scales
    is_measured: bool
    """False if the runs are unlabelled and at the user's own rate. They need no scales, which are then all 1."""
    sharpest: float
    """The curvature that an automatic rate can hold."""
    sampled: Runs
    """Those of the `sample`, with no starts."""
    descender: Descender
    best_loss: float | None
    """That of the best fit, if a search has found it already."""
    ceiling: float
    """The loss above which a doubtful run is left unresolved, and gets no more work."""
    reference_axes: Axes | None
    """Those of a wider plan, whose scales and automatic rate this one has taken."""

    @property
    def free(self) -> np.ndarray:
        return self.evaluator.objective.free

    @property
    def tile(self) -> int:
        return self.descender.evaluator.granule(math.prod(self.descender.tile_shape(int(self.sampled.batch_size[0]))))

    @property
    def rate_follows_sharpness(self) -> bool:
        return self.picks_rate and self.family.follows_flow

    def holding(self, sharpness: float) -> Plan:
        """With an automatic rate of at most half the stability limit at this curvature, and the precision for it."""
        if not sharpness > self.sharpest:
            return self
        plan = replace(self, sharpest=sharpness, stable_rate=float(self.scales.loss / sharpness))
        sampled = plan.sampled_runs()
        return replace(
            plan, sampled=sampled, descender=_descender(plan, self.evaluator, self.probe, self.scales, sampled)
        )

    def tie(self, loss: float) -> float:
        """By how much a loss must be lower than this one to count as better."""
        loss = loss if np.isfinite(loss) else 0.0
        return tie_at(loss, float(self.scales.loss)) + _TIED * rounding_at(loss, self.scales)

    def described(self, points: np.ndarray, prefix: str) -> Rows:
        """A result's variables for these points of a run: their loss, its parts, and the user's own parameters."""
        return {f"{prefix}params": self.centring.to_raw(points)} | self.evaluator.loss_parts(points, prefix)

    def settings(self, steps: np.ndarray) -> Settings:
        """The record of how runs of these numbers of steps were made."""
        descent, varied = self.descent, self.argument_axes.values()
        arguments = {name: _describe(value) for name, value in descent.own_arguments.items() if name not in varied}
        if self.picks_rate:
            arguments = {"learning_rate": float(self.sampled.arguments["learning_rate"].max())} | arguments
        record = DescentSettings(
            optimizer=descent.name,
            arguments=arguments,
            schedule=descent.schedule,
            steps=[int(steps.min()), int(steps.max())],
            batch_size=descent.batch_size if self.sampled.batch_size.any() else None,
            seed=descent.seed,
            precision=self.descender.dtype.name,
            backend=self.descender.evaluator.backend.name,
            scaling="automatic" if self.automatic else "none",
            asked={"steps": descent.steps, "precision": descent.precision},
        )
        if self.is_measured:
            units = dict(zip(self.evaluator.objective.free_names, self.scales.unit.tolist(), strict=True))
            record |= {"units": units, "loss_scale": float(self.scales.loss), "centre": self.centring.centre}
        if self.behaviour.is_noisy:
            record["noisy"] = True
        if self.within:
            record["within"] = self.within
        if self.reference_axes:
            record["scale_over"] = {name: range_of(values) for name, values in self.reference_axes.values.items()}
        return sweep_settings(self.problem, self.axes) | {"centred_phases": self.centred_phases, "descent": record}


def make_plan(
    spec: RunSpec,
    *,
    labelled: bool = True,
    runs: int | None = None,
    best_fit: np.ndarray | None = None,
    reference_plan: Plan | None = None,
) -> Plan:
    """Probe the starts, and choose the scales, any automatic rate and the precision.

    `runs` is about how many are made at a time, if not all. Scales are measured at the `best_fit` if that is known,
    since starts of every magnitude say little about them. Or they are taken from a plan over wider axes.
    """
    count = int(np.clip(_MAX_PROBED_NUMBERS // spec.problem.layout.size, 2, PROBE_SIZE))
    starts = spec.starts(rows_of(spec.sample, slice(count)), count)
    evaluator = _evaluator(spec, starts, runs or spec.axes.size, reference_plan)
    best = None if best_fit is None else spec.centring.to_centred(best_fit[None])
    if reference_plan:
        scales = reference_plan.scales
    elif labelled or spec.automatic:
        scales = _scales(spec, evaluator, starts if best is None else best)
    else:
        scales = unit_scales(len(evaluator.objective.free))
    reference_axes = reference_plan.axes if reference_plan else None
    probe, sampled = probe_rounding(spec, evaluator, starts, reference_axes), spec.sampled_runs()
    plan = Plan(
        **vars(spec),
        evaluator=evaluator,
        probe=probe,
        scales=scales,
        is_measured=labelled or spec.automatic,
        sharpest=float(scales.loss),
        sampled=sampled,
        descender=_descender(spec, evaluator, probe, scales, sampled),
        best_loss=None if best is None else float(evaluator.losses(best)[0]),
        ceiling=np.inf,
        reference_axes=reference_axes,
    )
    plan = replace(plan, ceiling=_ceiling(plan))
    if not plan.rate_follows_sharpness:
        return plan
    if reference_plan:
        return plan.holding(reference_plan.sharpest)
    return plan.holding(np.abs(follow_flow(evaluator, starts, scales, max_steps=1).eigenvalues).max())


def _ceiling(plan: Plan) -> float:
    """Only a large search has one. There, the valleys far worse than the best fit would take most of the time."""
    rows = plan.evaluator.rows
    is_hard = rows * max(len(plan.free) ** 2, _SIMPLEST) > _HARD_WORK or plan.evaluator.objective.has_solver
    if plan.best_loss is None or not is_hard:
        return np.inf
    return plan.best_loss + abs(plan.best_loss) * _CLEARLY_WORSE / rows + plan.tie(plan.best_loss)


def _evaluator(spec: RunSpec, starts: np.ndarray, runs: int, reference_plan: Plan | None) -> Evaluator:
    evaluator = Evaluator.of(spec.centred_problem, runs)
    if not spec.family.is_done or spec.axes.size >= _MANY_UNEVEN_RUNS:
        # Tables around the wider starts too, unless those span too many frequencies.
        wide = evaluator.tabulated(np.vstack([starts, reference_plan.probe.starts])) if reference_plan else evaluator
        evaluator = evaluator.tabulated(starts) if wide is evaluator else wide
    if reference_plan and reference_plan.evaluator.is_like(evaluator):
        return reference_plan.evaluator  # its tables are built
    return evaluator


def _scales(spec: RunSpec, evaluator: Evaluator, points: np.ndarray) -> Scales:
    if (count := len(evaluator.objective.free)) > MAX_FREE_PARAMETERS:
        raise InputError(
            f"Labels and automatic rates take up to {MAX_FREE_PARAMETERS} free parameters, and there are "
            f"{count:,}. Fix some, or use descend with a learning rate."
        )
    return measure_scales(evaluator, points, rescale=spec.automatic or spec.family.is_scale_free)


def _descender(spec: RunSpec, evaluator: Evaluator, probe: Probe, scales: Scales, sampled: Runs) -> Descender:
    scale, loss_scale, behaviour = np.ones(spec.problem.layout.size), 1.0, spec.behaviour
    if spec.automatic:
        scale[evaluator.objective.free], loss_scale = scales.unit, float(scales.loss)
    # An adaptive optimiser can burst out of a rest, and a schedule of the user's own can raise the rate.
    is_steady = not behaviour.counts_steps or (spec.descent.schedule and spec.descent.is_stock)
    searches_lines = spec.family.is_monotone and not spec.family.is_done and spec.descent.is_stock
    return Descender(
        evaluator.plain if behaviour.reads_loss else evaluator,
        behaviour.spec,
        scale,
        loss_scale,
        *descent_precision(spec, probe, sampled, scale, loss_scale),
        runs_alike=evaluator.runs // len(list(sampled.alike())) ** 2,  # squared: a block may hold a few of each kind
        seeds=len(np.unique(spec.axes.values.get("seed", 0))),
        stopping=StoppingCriterion(None) if (spec.family.follows_flow and is_steady) or searches_lines else None,
    ).proven(rows_of(sampled, slice(1))._replace(start=probe.starts[:1]))


def _describe(value: Any) -> Any:
    if isinstance(value, bool | int | float | str | None):
        return value
    return getattr(value, "__qualname__", type(value).__name__).split(".")[0]
