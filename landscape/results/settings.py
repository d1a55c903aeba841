"""The settings that made a result. They are stored as JSON, and docs/file-format.md gives their meanings."""

from typing import Any, TypedDict


class ProblemSettings(TypedDict, total=False):
    name: str
    start: dict[str, float]
    fixed: list[str]
    bounds: dict[str, list[float | None]]
    penalty: str
    constants: list[str]
    slice: dict[str, Any]
    origin: dict[str, str]
    columns: list[list[str]]
    notes: list[str]
    x: str
    y: str
    points: int | None
    weighted: bool
    complex: bool
    loss: dict[str, Any]


class DescentSettings(TypedDict, total=False):
    optimizer: str
    arguments: dict[str, Any]
    schedule: str | None
    steps: list[int]
    batch_size: int | None
    seed: int
    precision: str
    backend: str
    scaling: str
    asked: dict[str, Any]
    units: dict[str, float]
    loss_scale: float
    centre: float
    noisy: bool
    within: float
    scale_over: dict[str, dict[str, Any]]


class Settings(TypedDict, total=False):
    problem: ProblemSettings
    axes: list[str]
    sampling: dict[str, Any]
    # Of runs.
    centred_phases: list[str]
    descent: DescentSettings
    descents: dict[str, DescentSettings]
    lowest: dict[str, Any]
    search: dict[str, Any]
    report: dict[str, Any]
    fit: dict[str, Any]
    backdrop: dict[str, Any]
    followed: str
    saddles: dict[str, Any]
    continuation: dict[str, Any]
    # Of grids and training.
    profiled: list[str]
    metrics: list[str]
    batch_size: int | None
    precision: str
    backend: str
    started: list[str]
    target: float
    # Of curves.
    free: int
    width: float
    optimizer: str | None
    is_timed: bool
    shape: list[int]
    source: list[str]
    # Of a part of a result.
    reduced: list[int]
    missing: dict[str, int]
