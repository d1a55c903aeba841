"""Labelling a block of runs: descend, settle, certify, and then ask whether the optimiser deserves the credit."""

from typing import NamedTuple

import numpy as np

from landscape.analysis import signatures
from landscape.analysis.certify import Rest, come_to_rest
from landscape.analysis.convergence import WATCHED, cost_to_converge, spread_steps
from landscape.analysis.plan import Plan
from landscape.kernels import settle
from landscape.kernels.optimisers import MOST_DEFAULT_STEPS
from landscape.results.stability import stability_limit
from landscape.results.status import Status
from landscape.sweep.descending import Paths, Runs
from landscape.sweep.tiles import rows_of, set_rows

TAIL_SAMPLES = 12
_HUGE = 1e6
_LM_STEPS = 1000
_LM_WATCHED = 16
_STILL = 0.01  # of the parameters' units


class Verdicts(NamedTuple):
    """One row for each run."""

    ends: dict[str, np.ndarray]
    """The variables of the result that say where and when the optimiser stopped."""
    status: np.ndarray
    travelling: np.ndarray
    """Whether the run is unresolved only because it had not yet arrived."""
    rest: Rest
    signature: np.ndarray


def tail_steps(steps: int) -> np.ndarray:
    """Steps over a run's last fifth, ending with its last two. Odd and even ones alternate, to see period-2 cycles."""
    count = TAIL_SAMPLES - 2
    back = 2 * np.linspace(steps / 10, 1, count).round().astype(int) + np.arange(count, 0, -1) % 2
    return np.sort(np.maximum(steps - np.append(back, [1, 0]), 0))


def watched_steps(plan: Plan) -> int:
    """How many steps are kept from all over a run, beside its tail."""
    return WATCHED if plan.within else _LM_WATCHED if plan.descent.is_lm else 0


@np.errstate(over="ignore", invalid="ignore")
def judge(plan: Plan, runs: Runs) -> Verdicts:
    """Where the number of steps is ours to choose, runs that had not arrived are given ten times as many."""
    watched = watched_steps(plan)

    def samples(steps: int) -> np.ndarray:
        return np.append(spread_steps(steps, watched), tail_steps(steps)) if watched else tail_steps(steps)

    paths = plan.labelling_descender.descend(runs, samples)
    tails = paths.params[:, watched:]
    ends = plan.described(tails[:, -1], "final_") | {"steps": paths.sound_steps}
    blown = _blew_up(plan, runs, tails[:, -1], ends["final_loss"]) | (paths.sound_steps < runs.steps)
    # A run that blew up is given NaN for a tail, from which nothing is settled.
    verdicts = Verdicts(ends, *_label(plan, runs, np.where(blown[:, None, None], np.nan, tails)))
    verdicts.status[blown] = Status.DIVERGED

    if plan.descent.is_lm:
        _mark_runaways(plan, paths.params[:, :watched], verdicts)
    if plan.within:
        costs = np.full((len(tails), 2), np.nan)
        if len(held := np.flatnonzero(verdicts.status == Status.MINIMUM)):
            seen = Paths(paths.params[held, :watched], paths.sound_steps[held], paths.trials[held, :watched])
            costs[held] = cost_to_converge(plan, rows_of(runs, held), seen, verdicts.rest.loss[held])
        ends["steps_to_converge"], ends["gradients_to_converge"] = costs.T

    if plan.descent.is_lm:
        # It stands still once it has finished. Our own runs are for their labels alone, and need not finish.
        unfinished = (tails[:, -1] != tails[:, 0]).any(axis=1) & ~blown & (verdicts.status != Status.RUNAWAY)
        most = _LM_STEPS * np.where(verdicts.travelling, 1 if plan.automatic else 10, 0 if plan.automatic else 1)
        verdicts.travelling[:] = unfinished & (runs.steps < most)
    again = np.flatnonzero(verdicts.travelling & (runs.steps < MOST_DEFAULT_STEPS))
    if len(again) and plan.descent.steps is None:
        longer = runs._replace(steps=np.minimum(10 * runs.steps, MOST_DEFAULT_STEPS))
        set_rows(verdicts, again, judge(plan, rows_of(longer, again)))
    return verdicts


def _mark_runaways(plan: Plan, paths: np.ndarray, verdicts: Verdicts) -> None:
    """Levenberg–Marquardt can run further down a valley than the flow can. Its own path is then the evidence."""
    rest, free = verdicts.rest, plan.surface.objective.free
    doubtful = np.isin(rest.status, (Status.UNRESOLVED, Status.SADDLE)) | (
        (rest.status == Status.MINIMUM) & rest.singular
    )
    runs = np.flatnonzero(doubtful & np.isfinite(rest.loss))
    growth = (
        np.abs(rest.point[runs][:, None, free]) / np.maximum(np.abs(paths[runs][:, :, free]), plan.scales.unit)
    ).max(axis=2)
    last = growth.shape[1] - 1 - (growth[:, ::-1] >= 2).argmax(axis=1)
    doublings = np.log2(np.maximum(growth[np.arange(len(runs)), last], 2))
    gain, loss = (plan.surface.losses(paths[runs, last]) - rest.loss[runs]) / doublings, rest.loss[runs]
    levelled = (gain > settle.ROUNDING * plan.scales.loss) & (
        gain < settle.RUNAWAY_GAIN * abs(loss) + settle.LEVEL * plan.scales.loss
    )
    away = runs[levelled & (growth.max(axis=1, initial=0) >= 2**settle.RUNAWAY_DOUBLINGS)]
    verdicts.status[away] = rest.status[away] = Status.RUNAWAY


def _blew_up(plan: Plan, runs: Runs, final: np.ndarray, final_loss: np.ndarray) -> np.ndarray:
    """Huge counts as well as infinite, unless every step went down."""
    if plan.descent.is_lm:
        return ~np.isfinite(final_loss)
    free, scales = plan.surface.objective.free, plan.scales
    size = np.maximum(np.abs(runs.start[:, free]), scales.unit)
    modest_loss = final_loss / _HUGE <= np.abs(plan.surface.losses(runs.start)) + scales.loss
    return ~(modest_loss & np.isfinite(final_loss) & (np.abs(final[:, free]) / _HUGE <= size).all(axis=1))


def _label(plan: Plan, runs: Runs, tails: np.ndarray) -> tuple[np.ndarray, np.ndarray, Rest, np.ndarray]:
    def settled(points: np.ndarray) -> tuple[Rest, np.ndarray]:
        rest = come_to_rest(plan.surface, plan.scales, points)
        signature = np.zeros((len(points), signatures.LENGTH))
        if len(minima := np.flatnonzero(rest.status == Status.MINIMUM)):
            signature[minima] = plan.signer.sign(rows_of(rest, minima))
        return rest, signature

    origin, wandering, owner, witnesses = _read_tails(plan, runs, tails)
    rest, signature = settled(origin)
    status, travelling = rest.status.copy(), np.zeros(len(tails), bool)
    in_minimum = status == Status.MINIMUM
    if plan.descent.is_sgd:
        status[_could_coast_out(plan, runs, tails, wandering, rest)] = Status.UNRESOLVED
    else:
        travelling = in_minimum & ~_in_bowl(plan, origin, rest)
        status[travelling] = Status.UNRESOLVED
    status[in_minimum & ~_holds(plan, runs, tails, origin, wandering, rest)] = Status.OSCILLATING
    if len(owner):
        other, other_signature = settled(witnesses)
        differs = (other.status != rest.status[owner]) | (np.abs(other_signature - signature[owner]) > 2).any(axis=1)
        status[owner[differs]] = Status.UNRESOLVED
    return status, travelling & ~wandering, rest, signature


def _read_tails(plan: Plan, runs: Runs, tails: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Where to settle from, which runs wander, and further points that must lead to the same end, with their runs.

    A run that drifts is settled from its end, and one that wanders from its mean. Either may still be
    changing wells, so a wanderer is also tried from its extremes, and a fast drifter from where it would coast to.
    """
    if plan.descent.is_lm:  # it only ever goes down
        return tails[:, -1], np.zeros(len(tails), bool), np.zeros(0, int), tails[:0, -1]
    scaled = tails[:, :, plan.surface.objective.free] / plan.scales.unit
    moves = np.linalg.norm(np.diff(scaled, axis=1), axis=2)
    straight = np.linalg.norm(scaled[:, -1] - scaled[:, 0], axis=1) >= 0.9 * moves.sum(axis=1)
    straying = np.linalg.norm(scaled - scaled.mean(axis=1, keepdims=True), axis=2)
    wandering = ~straight & (straying.max(axis=1) > _STILL)
    origin = np.where(wandering[:, None], tails.mean(axis=1), tails[:, -1])
    fixed = list(plan.surface.objective.fixed)
    origin[:, fixed] = tails[:, -1, fixed]

    momentum = runs.arguments["momentum"] if plan.descent.is_sgd else np.full(len(tails), 0.9)
    coast = 1 / np.maximum(1 - momentum, 1e-3)
    fast, lost = np.flatnonzero(straight & (coast * moves[:, -1] > _STILL)), np.flatnonzero(wandering)
    ahead = tails[fast, -1] + coast[fast, None] * (tails[fast, -1] - tails[fast, -2])
    farthest = straying[lost, :-1].argmax(axis=1)
    witnesses = [ahead, tails[lost, -1], tails[lost, farthest]]
    return origin, wandering, np.concatenate([fast, lost, lost]), np.concatenate(witnesses)


def _holds(
    plan: Plan, runs: Runs, tails: np.ndarray, origin: np.ndarray, wandering: np.ndarray, rest: Rest
) -> np.ndarray:
    """Whether the optimiser can stay at the minimum that its run is circling."""
    holds = np.ones(len(tails), bool)
    if plan.descent.is_sgd:
        momentum, nesterov = runs.arguments["momentum"], bool(plan.descent.arguments.get("nesterov"))
        sharpness = np.maximum(rest.sharpness / plan.descender.loss_scale, 1e-300)
        holds = (plan.last_rates(runs) < stability_limit(sharpness, momentum, nesterov)) & (momentum < 1)
        wandering = wandering & (runs.batch_size > 0)
    # Adam and minibatches never come wholly to rest, so they are judged by how far up the walls they climb.
    climb = plan.surface.losses(tails[wandering]).mean(axis=1) - plan.surface.losses(origin[wandering])
    holds[wandering] &= climb < np.where(runs.batch_size[wandering] > 0, 0.5, 0.02) * plan.scales.loss
    return holds


def _in_bowl(plan: Plan, origin: np.ndarray, rest: Rest) -> np.ndarray:
    """Whether a run has arrived. An adaptive optimiser does not follow the flow, so the flow cannot travel for it."""
    offset = (origin - rest.point)[:, plan.surface.objective.free]
    step = offset / plan.scales.metric
    parabola = np.einsum("ri,rij,rj->r", step, rest.hessian, step) / 2
    height = plan.surface.losses(origin) - rest.loss
    close = np.linalg.norm(offset / plan.scales.unit, axis=1) < 0.1
    return close | ((height > parabola / 1.5) & (height < 1.5 * parabola))


def _could_coast_out(plan: Plan, runs: Runs, tails: np.ndarray, wandering: np.ndarray, rest: Rest) -> np.ndarray:
    """Whether a run was stopped while its momentum still held enough energy to climb its well's gentlest wall."""
    momentum, scales = runs.arguments["momentum"], plan.scales
    could = (momentum > 0) & (runs.steps * (1 - momentum) < 20) & np.isfinite(rest.loss)
    if not could.any():
        return could
    velocity = (tails[could, -1] - tails[could, -2])[:, plan.surface.objective.free] / scales.metric
    rates = np.maximum(plan.last_rates(runs)[could], 1e-300) / plan.descender.loss_scale
    kinetic = momentum[could] * (velocity**2).sum(axis=1) / (2 * rates)
    swing = np.where(wandering[could], np.ptp(plan.surface.losses(tails[could]), axis=1), 0)
    unit = scales.unit / scales.metric
    gentlest = np.linalg.eigvalsh(rest.hessian[could] * np.outer(unit, unit))[:, 0]
    could[could] = np.maximum(kinetic, swing) > np.maximum(gentlest / 8, 1e-4 * scales.loss)
    return could
