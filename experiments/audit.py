"""Do the labels keep their promise? Each is set against a plain float64 optax loop of 1,000 times the steps."""

import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from audited import Case, cases
from output import Output

import landscape as ls

HORIZON, NEAR, BATCH, TAIL, NUDGES, FIRST_SEED = 1000, 1e-3, 6, 64, 32, 100
CLAIMS = (ls.Status.MINIMUM, ls.Status.RUNAWAY, ls.Status.FLAT)
COLUMNS = ("runs", "claims", "contradicted", "rounding", "at rest", "unresolved")
SMALL = ("saturation", "Beale", "flat bottom")


def optimisers(case: Case) -> dict[str, ls.Descent]:
    chosen = {
        "sgd": ls.Descent(optax.sgd, case.rate),
        "momentum": ls.Descent(optax.sgd, case.rate, momentum=0.9),
        "Adam": ls.Descent(optax.adam, 0.01),
        "RMSprop": ls.Descent(optax.rmsprop, 0.01),
        "L-BFGS": ls.Descent(lambda: optax.lbfgs()),
    }
    if case.problem.points:
        chosen["minibatches"] = ls.Descent(optax.sgd, case.rate, batch_size=BATCH)
    return chosen | ({} if case.box else {"lm": ls.Descent("lm")})


def flat_loss(case: Case):
    problem = case.problem
    structure = jax.tree.structure(problem.params)

    def loss(vector, data=problem.data):
        return problem.loss(vector if case.box else jax.tree.unflatten(structure, list(vector)), data)

    return loss


def long_runs(case: Case, descent: ls.Descent, starts: np.ndarray, steps: int) -> np.ndarray:
    """By start: the point halfway, and then the last few. No optax loop has `lm`, so `descend` runs that."""
    if descent.name == "lm":
        table = case.starts(len(starts), 0).assign(**dict(zip(case.problem.start, starts.T, strict=True)))
        ends = [ls.descend(case.problem, table, replace(descent, steps=n)).final_params for n in (steps // 2, steps)]
        return np.stack([ends[0], *[ends[1]] * TAIL], axis=1)
    loss, optimizer = flat_loss(case), optax.with_extra_args_support(descent.optimizer(**descent.arguments))
    rows = np.random.default_rng(0).integers(case.problem.points or 1, size=(100_003, BATCH))

    columns = jax.tree.map(lambda column: column.astype(starts.dtype), case.problem.data)

    def step(state):
        count, vector, inner = state
        data = columns
        if descent.batch_size:
            data = jax.tree.map(lambda column: jnp.asarray(column)[jnp.asarray(rows)[count % len(rows)]], data)
        value, gradient = jax.value_and_grad(loss)(vector, data)
        updates, inner = optimizer.update(gradient, inner, vector, value=value, grad=gradient, value_fn=loss)
        return count + 1, vector + updates, inner

    def until(last, state):
        if descent.arguments:
            return jax.lax.fori_loop(state[0], last, lambda _, at: step(at), state)

        # A line search that has neither gained nor moved for a hundred steps in a row never will.
        def go(at):
            state, idle, least, anchor = at
            state = step(state)
            is_busy = (loss(state[1]) < least) | (abs(state[1] - anchor) > 1e-7 * (1 + abs(anchor))).any()
            anchor = jnp.where(is_busy, state[1], anchor)
            return state, jnp.where(is_busy, 0, idle + 1), jnp.fmin(least, loss(state[1])), anchor

        return jax.lax.while_loop(lambda at: (at[0][0] < last) & (at[1] < 100), go, (state, 0, jnp.inf, state[1]))[0]

    def run(start):
        halfway = until(steps // 2, (0, start, optimizer.init(start)))
        late = until(steps - 37 * TAIL, halfway)
        tail = jax.lax.scan(lambda at, _: (at := until(at[0] + 37, at), at[1]), late, length=TAIL)[1]
        return jnp.vstack([halfway[1], tail])

    with jax.enable_x64(starts.dtype == np.float64):
        program = jax.vmap(run) if descent.arguments else lambda points: jax.lax.map(run, points)
        guarded = jax.jit(program, compiler_options={"xla_disable_hlo_passes": "dot-library-rewriter"})
        return np.asarray(guarded(starts), float)


def nudged_runs(case: Case, descent: ls.Descent, start: np.ndarray, steps: int, precision: str):
    """From starts that differ by float32's rounding: in float64, and then in the precision of the labelled run."""
    nudged = start * (1 + 1e-7 * np.random.default_rng(0).normal(size=(NUDGES, len(start))))
    for dtype in dict.fromkeys(["float64", precision]):
        yield from long_runs(case, descent, nudged.astype(dtype), steps)


class Minimum(NamedTuple):
    params: np.ndarray
    loss: float
    is_family: bool


def minima_of(result) -> list[Minimum]:
    return list(
        map(Minimum, *(result[f"minimum_{name}"].values for name in ("params", "loss", "degenerate")), strict=True)
    )


class Judge:
    """Where a long run has got to, from its loss and its place alone."""

    def __init__(self, case: Case, scale: float, is_noisy: bool) -> None:
        self.case, self.scale, self.is_noisy = case, scale, is_noisy
        compiled = jax.jit(jnp.vectorize(flat_loss(case), signature="(n)->()"))
        self.loss = lambda points: np.asarray(compiled(points))
        self.derivatives = jax.jit(lambda at: (jax.grad(flat_loss(case))(at), jax.hessian(flat_loss(case))(at)))

    def _middle(self, path):
        points = np.array([path[1:].mean(axis=0), path[1 + np.argmin(self.loss(path[1:]))]])
        return points[np.argmin(self.loss(points))]

    def reaches(self, path: np.ndarray, minimum: Minimum) -> bool:
        bottom, middle, losses = minimum.params, self._middle(path), self.loss(path[1:])
        height = float(self.loss(middle)) - minimum.loss
        typical = np.median(losses) - minimum.loss
        # The chatter on a kink counts as noise.
        allowed = NEAR * self.scale + (np.ptp(losses) if self.is_noisy or self.case.has_kinks else 0)
        if not (
            -1e-7 * self.scale < height <= allowed and (self.is_noisy or self.case.has_kinks or typical <= allowed)
        ):
            return False
        if self.case.box:
            chord = self.loss(np.linspace(middle, bottom, 20))
            return bool(minimum.is_family) or chord.max() <= chord[0] + 1e-6 * self.scale
        # Copies by symmetry are one minimum, so a curve is in the well if it predicts alike.
        problem = self.case.problem
        there = problem.loss.model(problem.with_params(bottom).params, problem.data[0])
        apart = flat_loss(self.case)(middle, (problem.data[0], there))
        return bool(apart <= 10 * abs(height) + 0.1 * NEAR * self.scale)

    def is_at_rest(self, path: np.ndarray, known: list) -> bool:
        """Where a short Newton step ends in a proper well, or else in a flat or kinked minimum that any map lists."""
        if not np.isfinite(path).all():
            return False
        lowest = float(self.loss(path[1:]).min())
        odd = (item for item in known if item.is_family or self.case.box or self.case.has_kinks)
        if any(self.reaches(path, minimum) for minimum in odd if abs(lowest - minimum.loss) < 0.1 * self.scale):
            return True
        middle = self._middle(path)
        size = np.maximum(np.abs(middle), 0.1)
        gradient, hessian = map(np.asarray, self.derivatives(middle))
        hessian, height = hessian * np.outer(size, size), np.median(self.loss(path[1:])) - self.loss(middle)
        if not np.isfinite(hessian).all() or np.linalg.eigvalsh(hessian)[0] < 1e-5 * self.scale:
            return False
        return np.abs(np.linalg.pinv(hessian, rtol=0) @ (gradient * size)).max() < 1e-3 and height < NEAR * self.scale

    def upholds(self, path: np.ndarray, run, result, known: list) -> bool:
        if run.status == ls.Status.MINIMUM:
            return self.reaches(path, minima_of(result)[run.basin.item()])
        earlier, last = self.loss(path[[0, -1]])
        is_level = abs(earlier - last) < NEAR * self.scale or run.status == ls.Status.RUNAWAY
        return bool(is_level) and not self.is_at_rest(path, known)


def audit(name: str, case: Case, count: int, seed: int) -> dict[str, Counter]:
    table, tallies = case.starts(count, seed), {}
    chosen = optimisers(case)
    with ls.backend(os.environ.get("AUDITED_BACKEND", "auto")):
        results = {label: ls.basins(case.problem, table, descent, threads=1) for label, descent in chosen.items()}
    known = [minimum for result in results.values() for minimum in minima_of(result)]
    for label, result in results.items():
        record, tally = json.loads(result.settings)["descent"], Counter(runs=count)
        descent, steps = chosen[label], HORIZON * record["steps"][0]
        paths = long_runs(case, descent, table.to_numpy(), steps)
        with jax.enable_x64(True), np.errstate(all="ignore"):
            judge, doubts = Judge(case, record["loss_scale"], bool(descent.batch_size)), []
            for row, path in enumerate(paths):
                run = result.isel(start=row)
                tally["at rest"] += (rests := bool(judge.is_at_rest(path, known)))
                tally["unresolved"] += rests and run.status.item() == ls.Status.UNRESOLVED
                tally["claims"] += run.status.item() in CLAIMS
                if run.status.item() in CLAIMS and not judge.upholds(path, run, result, known):
                    doubts.append(row)
            for row in doubts:
                run, start = result.isel(start=row), table.to_numpy()[row]
                others = () if descent.batch_size else nudged_runs(case, descent, start, steps, record["precision"])
                excused = any(judge.upholds(path, run, result, known) for path in others)
                tally["rounding" if excused else "contradicted"] += 1
                if not excused:
                    status, loss = ls.Status(run.status.item()).label, float(judge.loss(paths[row, -1]))
                    print(f"{name}, {label}, from {start}: {status}, but at {paths[row, -1]} with {loss}")
        tallies[label] = tally
    return tallies


def main() -> None:
    output = Output.from_command_line(__doc__)
    chosen = {name: case for name, case in cases().items() if not output.small or name in SMALL}
    with ThreadPoolExecutor(2) as pool:
        jobs = {
            name: pool.submit(audit, name, case, output.size(32, 8), seed)
            for seed, (name, case) in enumerate(chosen.items(), FIRST_SEED)
        }
    totals: dict[str, Counter] = {}
    for job in jobs.values():
        for label, tally in job.result().items():
            totals.setdefault(label, Counter(dict.fromkeys(COLUMNS, 0))).update(tally)
    print(f"| optimiser | {' | '.join(COLUMNS)} |\n|{' --- |' * (len(COLUMNS) + 1)}")
    for label, tally in totals.items():
        print(f"| {label} | {' | '.join(str(tally[column]) for column in COLUMNS)} |")
    output.report(problems=list(chosen), totals=totals)


if __name__ == "__main__":
    main()
