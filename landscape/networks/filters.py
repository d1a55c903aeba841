"""Which of a network's weights form each filter: those that feed one output of a layer.

Names and shapes cannot always tell, since `x @ W` and `W @ x` may hold the same square matrix. So the numbers of the
parameters are followed through the traced loss, to the product, convolution or lookup that uses them.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from landscape.errors import InputError, listing
from landscape.problems.layout import is_under
from landscape.problems.problem import Problem
from landscape.problems.programs import REARRANGING, called_by, program_of, shape_of

NONE = -1
_KEEPING = {"convert_element_type", "copy", "stop_gradient", "neg", "name", "sharding_constraint"}
_ELEMENTWISE = {"add", "sub", "mul", "div"}
_LOOPS = {"scan", "while"}

type Places = np.ndarray | None
"""For an array in a program, the place in the flat parameters from which each number comes, if any does."""


def filters_of(problem: Problem, output_axes: Mapping[str, int | None]) -> np.ndarray:
    """For each free parameter a number that its filter shares, and NONE for the rest.

    `output_axes` overrules what is found, for the arrays under each name.
    """
    layout, size = problem.layout, problem.layout.size
    places = np.split(np.arange(size, dtype=np.int32), layout.firsts[1:-1])
    leaves = [leaf.reshape(shape) for leaf, shape in zip(places, layout.shapes, strict=True)]
    own = leaves[: len(leaves) - len(problem.constants)]
    program = program_of(problem.captured, problem.precision, problem.params, problem.data)
    found = _Findings(np.full(size, NONE, np.int32), np.zeros(size, bool))
    found.follow(program, [*own, *[None] * (len(program.invars) - len(own))])

    for branch in output_axes:
        if not any(is_under(path, branch) for path in layout.paths):
            raise InputError(f"filter_axes names {branch!r}, and the arrays are {listing(layout.paths)}.")
    for path, leaf in zip(layout.paths, leaves, strict=True):
        if branches := [branch for branch in output_axes if is_under(path, branch)]:
            found.overrule(leaf, output_axes[max(branches, key=len)], path)
        elif (axis := _usual_output_axis(path, leaf, bool(found.is_bias[leaf].any()))) is not None:
            found.join(leaf, np.delete(np.arange(leaf.ndim), axis))
    return np.where(problem.is_free, found.filter, NONE)


def _usual_output_axis(path: str, leaf: np.ndarray, acts_as_bias: bool) -> int | None:
    """For weights that could not be followed: by the names that Flax and Equinox give, or else as in x @ W."""
    name = path.removesuffix(".value").rpartition(".")[2].lower()
    if leaf.ndim < 2 or re.search("bias|scale", name):
        return None
    if re.search(r"kernel|^w[\d_]*$", name):
        return -1
    if acts_as_bias:
        return None
    return 0 if re.search("weight|embedding", name) else -1 if _is_matrix(leaf) else None


def _is_matrix(places: np.ndarray) -> bool:
    return places.squeeze().ndim > 1


@dataclass(frozen=True)
class _Findings:
    filter: np.ndarray
    is_bias: np.ndarray
    """Whether a parameter is spread over a larger array, as biases and a normalisation's scales are."""

    def join(self, places: np.ndarray, axes: Any) -> None:
        """Make one filter of each set of weights along these axes, unless an earlier use has placed them."""
        leader = np.broadcast_to(places.max(tuple(axes), keepdims=True, initial=NONE), places.shape)
        new = (places != NONE) & (self.filter[places] == NONE)
        self.filter[places[new]] = leader[new]

    def overrule(self, leaf: np.ndarray, axis: int | None, path: str) -> None:
        self.filter[leaf] = NONE
        if axis is None:
            return
        if not isinstance(axis, int) or not -leaf.ndim <= axis < leaf.ndim:
            raise InputError(f"filter_axes gives {path} the axis {axis!r}, and its shape is {leaf.shape}.")
        self.join(leaf, np.delete(np.arange(leaf.ndim), axis))

    def follow(self, program: Any, inputs: list[Places]) -> list[Places]:
        known = {id(variable): places for variable, places in zip(program.invars, inputs, strict=True)}
        for equation in program.eqns:
            operands = [known.get(id(variable)) for variable in equation.invars]
            if any(places is not None for places in operands):
                known.update(zip(map(id, equation.outvars), self._apply(equation, operands), strict=False))
        return [known.get(id(variable)) for variable in program.outvars]

    def _apply(self, equation: Any, operands: list[Places]) -> list[Places]:
        name = equation.primitive.name
        if name in _KEEPING:
            return operands
        if name in REARRANGING or name in _ELEMENTWISE:
            return self._moved(equation, operands)
        if programs := called_by(equation):
            outputs, *_ = [self._enter(program, equation, operands) for program in programs]
            return outputs
        for side, places in enumerate(operands):
            if places is not None and (axes := _inputs_of_a_filter(equation, side)):
                self.join(places, axes)
        return []

    def _moved(self, equation: Any, operands: list[Places]) -> list[Places]:
        shapes, made = list(map(shape_of, equation.invars)), shape_of(equation.outvars[0])
        if equation.primitive.name in _ELEMENTWISE:
            followed = [places for places in operands if places is not None]
            for places in followed:
                self.is_bias[places[places != NONE]] |= places.shape != made
            # Weights that are masked or scaled are still weights. A vector is not, once it has met a layer's output.
            kept = [places for places in followed if places.shape == made and (_is_matrix(places) or () in shapes)]
            return [*kept[:1]]
        if np.prod(made) > sum(np.prod(shape) for shape in shapes):
            self.is_bias[operands[0]] = True
            return []
        if np.prod(made) > 2 * len(self.filter):  # a few weights that are joined to the data
            return []
        filled = [
            np.full(shape, NONE, np.int32) if places is None else places
            for places, shape in zip(operands, shapes, strict=True)
        ]
        moved = equation.primitive.bind(*filled, **equation.params)
        return list(map(np.asarray, moved if equation.primitive.multiple_results else [moved]))

    def _enter(self, program: Any, equation: Any, operands: list[Places]) -> list[Places]:
        """Arguments are matched from the last. One with an axis too many is a stack of layers that a scan runs over."""
        given = ([None] * len(program.invars) + operands)[len(operands) :]
        pairs = list(zip(given, map(shape_of, program.invars), strict=True))
        stacks = [places for places, shape in pairs if places is not None and places.ndim == len(shape) + 1]
        outputs: list[Places] = []
        for layer in range(min(map(len, stacks), default=1)):
            outputs = self.follow(program, [_argument(places, shape, layer) for places, shape in pairs])
        return [] if equation.primitive.name in _LOOPS else outputs


def _argument(places: Places, shape: tuple[int, ...], layer: int) -> Places:
    if places is None or places.shape == shape:
        return places
    return np.asarray(places[layer]) if places.shape[1:] == shape else None


def _inputs_of_a_filter(equation: Any, side: int) -> tuple[int, ...]:
    """The axes of an operand along which one filter lies, if the operation has filters."""
    name, numbers = equation.primitive.name, equation.params.get("dimension_numbers")
    if name == "dot_general" and shape_of(equation.outvars[0]):  # a lone number is a penalty, and no layer
        return numbers[0][side]
    if name == "conv_general_dilated" and side == 1:
        return numbers.rhs_spec[1:]
    if name == "gather" and side == 0:  # each row of an embedding
        return tuple(axis for axis, length in enumerate(equation.params["slice_sizes"]) if length > 1)
    return ()
