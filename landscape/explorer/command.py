"""A problem and an optimiser, with the `landscape basins` command that stands for them."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import landscape as ls
from landscape.explorer.knobs import RUN_SETTINGS
from landscape.explorer.view import Span
from landscape.planning.run_spec import PREFIX

_FLAGS = {"learning_rate": "--lr", "momentum": "--momentum"}


@dataclass(frozen=True)
class Command:
    source: str
    """As it is typed."""
    original: ls.Problem
    """As that source has it."""
    problem: ls.Problem
    descent: ls.Descent
    penalties: Sequence[str] = ()
    """Those that were added to the original's."""

    def changed(self, values: Mapping[str, float | None], axes: Sequence[str]) -> Command:
        """With these sliders' values, and without the optimiser's own values for the axes."""
        index = self.problem.layout.index
        starts = {name: value for name, value in values.items() if name in index and value is not None}
        own = {name.removeprefix(PREFIX): value for name, value in values.items() if name not in index}
        own |= {name.removeprefix(PREFIX): 0 if name == "seed" else None for name in axes if name not in index}
        settings = {name: own.pop(name) for name in RUN_SETTINGS if name in own}
        arguments = {name: value for name, value in {**self.descent.arguments, **own}.items() if value is not None}
        descent = replace(self.descent, arguments=arguments, **settings)  # type: ignore[arg-type]
        return replace(self, problem=self.problem.start_at(starts), descent=descent)

    def command(self, spans: Sequence[Span], whole: Sequence[Span], more: Sequence[str]) -> str:
        names = [span.name for span in spans]
        words = ["landscape", "basins", f"./{self.source}" if self.source.startswith("-") else self.source]
        options = [*self._problem_options(names), *(("--vary", _range(span)) for span in spans)]
        options += self._optimiser_options([name for name in names if name not in self.problem.layout.index])
        if list(spans) != list(whole):
            options += [("--scale-over", _range(span)) for span in whole]
        for flag, value in options:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
        return shlex.join([*words, *more])

    def _problem_options(self, axes: list[str]) -> list[tuple[str, str]]:
        problem, original = self.problem, self.original
        options = [(f"--{name}", value) for name, value in original.description.origin.items() if name != "source"]
        options += [("--penalty", formula) for formula in self.penalties]
        untouched = original.start
        for name, value in problem.start.items():
            if name in problem.fixed - original.fixed - problem.constants.keys():
                options.append(("--fix", name if name in axes else f"{name}={_number(value)}"))
            elif name not in (*axes, *problem.unset) and (name in original.unset or untouched.get(name) != value):
                options.append(("--set", f"{name}={_number(value)}"))
        for name in sorted(problem.bounds.keys() - original.bounds.keys()):
            options.append(("--bound", f"{name}={':'.join(map(_number, problem.bounds[name]))}"))
        return options

    def _optimiser_options(self, axes: list[str]) -> list[tuple[str, str]]:
        descent, options = self.descent, [("--optimizer", self.descent.name)]
        for name, value in descent.own_arguments.items():
            if (
                name in axes
                or PREFIX + name in axes
                or (name == "momentum" and value == 0 and descent.nominal_family.follows_flow)
            ):
                continue
            text = _number(value) if isinstance(value, float) and descent.is_real_number(name) else str(value)
            options.append((_FLAGS[name], text) if name in _FLAGS else ("--arg", f"{name}={text}"))
        usual = ls.Descent()
        for name in (*RUN_SETTINGS, "schedule", "precision"):
            if (value := getattr(descent, name)) != getattr(usual, name):
                options.append((f"--{name.replace('_', '-')}", str(value)))
        return options


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _range(span: Span) -> str:
    return f"{span.name}={_number(span.low)}:{_number(span.high)}:{span.count}" + ":log" * span.log
