"""Keeping the samples of runs, and dropping each once it has finished."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from landscape.kernels.stopping import Sighting, StoppingCriterion, Watch, judge
from landscape.problems.trees import cast
from landscape.sweep.stepping import RunStepper, TileState
from landscape.sweep.tiles import rows_of

_FIRST_REST_CHECK = 192  # hardly any run has come to rest sooner
_FIRST_DONE_CHECK = 12  # for an optimiser that finds its own step lengths, and so needs few


def check_steps(first: int, steps: int) -> list[int]:
    """The steps at which runs are looked at. They depend on no other run, so neither does the answer.

    >>> check_steps(96, 1000)
    [96, 128, 192, 256, 384, 512, 768]
    """
    return [at for k in range(32) for at in (first * 2**k, first * 2**k * 4 // 3) if 1.2 * at <= steps]


class Paths(NamedTuple):
    params: np.ndarray
    """By run, sample and parameter."""
    finite_steps: np.ndarray
    trials: np.ndarray
    """By run and sample: the gradients that line searches had tried by then."""

    @staticmethod
    def blank(starts: np.ndarray, samples: int) -> Paths:
        params = np.repeat(starts[:, None], samples, axis=1)
        return Paths(params, np.zeros(len(starts), np.int32), np.zeros(params.shape[:2], np.int32))


@dataclass(eq=False)
class Recorder(RunStepper):
    """A tile's samples stay where they were made until its stretch of steps is over."""

    samples: np.ndarray
    stopping: StoppingCriterion | None

    def __post_init__(self) -> None:
        super().__post_init__()
        family = self.method.spec.family
        self.paths, self._places = Paths.blank(self.starts[0], len(self.samples)), defaultdict[int, list[int]](list)
        for place, step in enumerate(self.samples.tolist()):
            self._places[step].append(place)
        first_check = _FIRST_DONE_CHECK if family.is_monotone else _FIRST_REST_CHECK
        self.checks = check_steps(first_check, self.steps) if family.is_done or self.stopping else []
        if family.is_done:  # its kernel stops by itself, and a check only packs the tiles again
            self.checks = self.checks[1::2]
        self.stops = [*self._places, *(check - 1 for check in self.checks if self.stopping)]
        self._judge = self.backend.compile(judge, bool(self.stopping), self.dtype, *[(0, 0, None)] * 2, stays=True)
        self._unit = self.backend.put(cast(self.stopping and self.stopping.unit, self.dtype), self.dtype)
        self._before, self._seen = None, dict[int, Any]()

    def begin(self, runs: np.ndarray) -> TileState:
        state, none = super().begin(runs), np.zeros(runs.shape, np.int32)
        watch = Watch(
            state.position,
            np.zeros_like(state.position),
            self.runs.momentum[runs].astype(self.dtype),
            none > 0,
            none,
            none,
        )
        return state._replace(watch=watch if self.checks else None)

    def observe(self, state: TileState, runs: np.ndarray, step: int) -> TileState:
        if self._places[step]:
            self._seen[step] = state.position, state.run.trials
        if step in self.checks:
            before = self._before if self.stopping else state.position
            seen, span = (
                Sighting(before, state.position, state.run.finite_steps, state.is_idle),
                np.array([step, self.steps], np.int32),
            )
            watch = self._judge(state.watch, seen, (self._unit, span))
            state = state._replace(watch=watch, is_idle=watch.is_finished)
        self._before = state.position
        return state

    def collect(self, state: TileState, runs: np.ndarray, step: int) -> None:
        seen, finite_steps, watch = self.backend.fetch((self._seen, state.run.finite_steps, state.watch))
        for at, (position, trials) in seen.items():
            self.paths.params[runs[..., None], self._places[at]] = position[..., None, :]
            if trials is not None:
                self.paths.trials[runs[..., None], self._places[at]] = trials[..., None]
        self.paths.finite_steps[runs], self._seen = finite_steps, {}
        for at in () if watch is None else np.unique(watch.step[watch.is_finished]).tolist():
            ended, end = rows_of((runs, watch), watch.is_finished & (watch.step == at))
            self.paths.params[np.ix_(ended, self.samples > at)] = end.position[:, None]
            self.paths.finite_steps[ended] = end.finite_steps
            self.counter.spend((self.steps - step) * len(ended))
