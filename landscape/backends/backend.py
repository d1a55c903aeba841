"""What the rest of the package may ask of a back end. Tile sizes, 64-bit mode and compiler options are all its own."""

from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple, Protocol

from numpy.typing import DTypeLike

Kernel = Callable[..., Any]
"""A pure JAX function for one run. Its first argument is static."""
InAxes = tuple[int | None, ...]
Task = Literal["loss", "flow", "descent", "uneven descent"]
"""The runs of an uneven descent finish at very different steps."""
MAX_COMPILED = 96  # kernels that a back end keeps: those of about ten problems
FEW_RUNS_TILE = 32  # the tile of a tiny sweep


class Workload(NamedTuple):
    """What a tile's size depends on."""

    task: Task
    runs: int
    """In the whole sweep. A tiny sweep gets tiny tiles."""
    rows: float
    """Those that a run visits in one step."""
    numbers: float
    """Those that a run would hold if it kept a number for each of those rows."""
    has_solver: bool = False
    """Whether each evaluation holds a loop, whose length may differ a thousandfold from run to run."""


class Unsupported(Exception):
    """A kernel does something that this back end cannot compile."""


class Backend(Protocol):
    name: str
    pads_tiles: bool
    """Whether a tile must be full, since each shape is compiled afresh."""
    repacks: bool
    """Whether it pays to bring a tile's state to the host, and pack its unfinished runs with those of others."""
    seconds_per_call: float
    """A call cannot be interrupted, so it should last no longer."""

    def compile(
        self,
        kernel: Kernel,
        static: Hashable,
        dtype: DTypeLike,
        *in_axes: InAxes,
        stays: bool = False,
        alone: bool = False,
    ) -> Callable[..., Any]:
        """`kernel(static, ...)` in this precision, vmapped once for each `in_axes`, innermost first.

        A result that `stays` on the device may be read only through `fetch` and `all`. A kernel that runs `alone` is
        mostly called for one run at a time.
        """

    def fetch(self, tree: Any) -> Any:
        """As NumPy's arrays."""

    def all(self, flags: Any) -> bool:
        """It waits for them to be computed."""

    def put(self, tree: Any, dtype: DTypeLike, any_rows: bool = False) -> Any:
        """A copy for kernels of this precision. With `any_rows`, they can be traced without its number of rows."""

    def lanes(self, load: Workload) -> int:
        """The most runs in a tile."""


class DeviceBackend(Backend, Protocol):
    """One that can compile anything, and knows its device."""

    def network_lanes(self, weights: int, numbers: int, convolves: bool, fewest: int) -> int:
        """How many points of a network go side by side, when each makes so many numbers."""

    def batch_limit(self) -> int:
        """The most numbers that a network may make of one batch, in all its layers together."""

    def block_limits(self) -> tuple[int, int]:
        """The most runs in a block, and the most bytes."""

    def threads(self) -> int:
        """How many blocks to run at once."""
