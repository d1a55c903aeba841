"""All that a page can ask for. Requests hold numbers and names from a list: no file, and no code."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from landscape.errors import InputError
from landscape.sweep.axes import even_values

CELLS = 512
MAX_CELLS = 1024
_LARGEST = 1e300

Name = Annotated[str, Field(max_length=200)]
Number = Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]
Shade = Literal["start", "end", "steps", "gradients", "sharpness"]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Span(_Strict):
    """An axis, from its first cell to its last."""

    name: Name
    low: Number
    high: Number
    count: Annotated[int, Field(ge=2, le=MAX_CELLS)]
    log: bool = False

    def values(self) -> np.ndarray:
        if not self.low < self.high:
            raise InputError(f"The range of {self.name} is empty: {self.low:g} is not below {self.high:g}.")
        if self.log and self.low <= 0:
            raise InputError(f"A log range of {self.name} must lie above 0.")
        values = even_values(self.name, self.low, self.high, self.count, self.log)
        if (np.diff(values) <= 0).any():
            raise InputError(f"Precision has run out: float64 cannot tell these values of {self.name} apart. Zoom out.")
        return values


class View(_Strict):
    up: Span
    across: Span
    optimizer: Name = ""
    values: dict[Name, Number | None] = {}
    """The sliders that have been moved. None leaves a rate, the steps or the batch size to be chosen."""
    shade: Shade = "start"
    """What the landscape shows."""
    everything: bool = False

    @property
    def spans(self) -> tuple[Span, Span]:
        return self.up, self.across

    @property
    def counts_steps(self) -> bool:
        return self.shade in ("steps", "gradients")

    @property
    def refines(self) -> bool:
        return not (self.everything or self.counts_steps)

    def axes(self) -> dict[str, np.ndarray]:
        if self.up.name == self.across.name:
            raise InputError(f"Both axes are {self.up.name}. Choose two different ones.")
        return {span.name: span.values() for span in self.spans}

    def key(self) -> str:
        """The same for any two views that need the same runs."""
        return self.model_dump_json(exclude={"shade", "everything"}) + f"{self.refines}{self.counts_steps}"


class _Request(_Strict):
    id: int
    view: View


class Draw(_Request):
    type: Literal["draw"]


class Follow(_Request):
    type: Literal["follow"]
    up: Number
    across: Number


class Export(_Request):
    type: Literal["export"]
    format: Literal["png", "svg", "pdf", "nc", "csv"]


_REQUEST: TypeAdapter[Draw | Follow | Export] = TypeAdapter(
    Annotated[Draw | Follow | Export, Field(discriminator="type")]
)


def read_request(text: str | bytes) -> Draw | Follow | Export:
    try:
        return _REQUEST.validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][1:])) or "the request"
        raise InputError(f"Cannot use {where[:80]}: {first['msg'][:200]}.") from None
