"""What the rest of the package may ask of a back end. Tile sizes, 64-bit mode and compiler options are all its own."""

from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple, Protocol

from numpy.typing import DTypeLike

Kernel = Callable[..., Any]
"""A pure JAX function for one run. Its first argument is static."""
InAxes = tuple[int | None, ...]
Task = Literal["loss", "flow", "descent", "uneven descent"]
"""The runs of an uneven descent finish at very different steps."""
FEW_RUNS_TILE = 32  # the tile of a tiny sweep


class Workload(NamedTuple):
    """What a tile's size depends on."""

    task: Task
    runs: int
    """In the whole sweep. A tiny sweep gets tiny tiles."""
    is_scalar: bool
    """Whether the form of the loss is."""
    rows: int
    """Those that one evaluation visits."""
    numbers: float
    """Those of data and parameters that each run holds, unless the form is scalar."""
    runs_alike: int = 0
    """For a descent, about how many runs have the same steps and the same batch size."""
    batch_size: int = 0


class Backend(Protocol):
    name: str
    runs_row_sums: bool
    """Whether a formula is quicker as a sum over its rows than on the whole batch."""
    seconds_per_call: float
    """A call cannot be interrupted, so it should last no longer."""

    def compile(self, kernel: Kernel, static: Hashable, dtype: DTypeLike, *in_axes: InAxes) -> Callable[..., Any]:
        """`kernel(static, ...)` in this precision, vmapped once for each `in_axes`, innermost first."""

    def put(self, tree: Any, dtype: DTypeLike) -> Any:
        """A copy on this thread's device, for kernels of this precision."""

    def lanes(self, load: Workload) -> int:
        """The runs in a tile."""

    def straggler_lanes(self, rows: int) -> int:
        """The most for the few runs that a quicker form could not take, which would leave wide tiles nearly empty."""

    def narrow_lanes(self, rows: int) -> int | None:
        """The most for runs that take very different numbers of steps, or None if narrow tiles do not pay."""

    def network_lanes(self, weights: int, numbers: int, convolves: bool, fewest: int) -> int:
        """How many points of a network go side by side, when each makes so many numbers."""

    def batch_limit(self) -> int:
        """The most numbers that a network may make of one batch, in all its layers together."""

    def block_limits(self) -> tuple[int, int]:
        """The most runs in a block, and the most bytes."""

    def threads(self) -> int:
        """How many blocks to run at once."""
