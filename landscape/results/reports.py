"""Results as tables, for people."""

import numpy as np
import xarray as xr

from landscape.errors import listing
from landscape.results import findings, records, schema, summary
from landscape.results.boxes import pieces
from landscape.results.columns import columns
from landscape.results.kinds import kind_of
from landscape.results.scores import score_cells, scores
from landscape.results.shares import CONFIDENCE
from landscape.results.status import Status, outcome_name, outcomes

MAX_MINIMA = 15
MAX_PARAMETERS = 8
_MAX_ROWS = 60
_MAX_SCORES = 16


def as_text(result: xr.Dataset) -> str:
    return "\n".join(kind_of(result).part("summary")(result))


def of_ends(result: xr.Dataset, *sections: str) -> list[str]:
    """How a sweep was made, and then any sections, with an empty line before each."""
    made = "\n".join(filter(None, [*summary.describe(result), _axes(result)]))
    return "\n\n".join(filter(None, [findings.failure(result) or findings.doubt(result), made, *sections])).split("\n")


def of_grid(result: xr.Dataset) -> list[str]:
    lowest = records.lowest_point(result)
    if not (where := summary.assignments(lowest["params"].items(), digits=7, most=MAX_PARAMETERS)):
        return of_ends(result, "The loss is nowhere finite.")
    parts = (
        f" ({lowest['data_loss']:.8g} from the data, {lowest['penalty']:.8g} penalty)" if "penalty" in lowest else ""
    )
    return of_ends(result, f"Lowest loss: {lowest['loss']:.8g}{parts}, at {where}")


def of_training(result: xr.Dataset) -> list[str]:
    counts = records.outcome_counts(result)
    return of_ends(result, _counted(counts, summary.describe_outcomes(result), result["outcome"].size))


def of_map(result: xr.Dataset) -> list[str]:
    best = findings.warning(result), listed_minima(result), findings.best_fit(result)
    return of_ends(result, *best, _statuses(result), _shares(result), _scores(result))


def of_boundaries(result: xr.Dataset) -> list[str]:
    """With no counts of statuses, which would mislead since the starts crowd at the boundaries."""
    return of_ends(result, listed_minima(result), _shares(result), _boundaries(result))


def of_paths(result: xr.Dataset) -> list[str]:
    if result["basin"].size > schema.FEW_RUNS:
        return of_ends(result, listed_minima(result), _statuses(result), _scores(result))
    late = summary.describe_arrivals(result, records.count_not_arrived(result))
    return of_ends(result, _runs(result), listed_minima(result), late, summary.describe_lowest(result))


def _axes(result: xr.Dataset) -> str:
    if "sampled" in result:
        return ""
    axes = [result[name] for name in schema.axis_names(result)]
    spans = [f"{axis.name} from {axis.min():.6g} to {axis.max():.6g}" for axis in axes]
    if "start" in result.dims:
        return listing(spans)
    return " × ".join(f"{span} ({axis.size:,} values)" for span, axis in zip(spans, axes, strict=True))


def listed_minima(result: xr.Dataset) -> str:
    if not (count := result.sizes["minimum"]):
        return "No run reached a minimum."
    (losses, params), digits = summary.without_noise(result), summary.digits_of(result, 7)
    parts = [name for name in ("data_loss", "penalty") if f"minimum_{name}" in result]
    sampled = "minimum_share_low" in result
    waves = result["wave"].values.tolist() if "minimum_period" in result else []
    periods = [f"period of {name}" if len(waves) > 1 else "period" for name in waves]
    headings = ["minimum", "loss", *(name.replace("_", " ") for name in parts), "share"]
    rows = [
        [
            *headings,
            *[f"{CONFIDENCE:.0%} interval"] * sampled,
            *result["parameter"].values[:MAX_PARAMETERS],
            *periods,
            "sharpness",
            "",
        ]
    ]
    for index in range(min(count, MAX_MINIMA)):
        row = result.isel(minimum=index)
        figures = [f"{losses[index]:.8g}", *(f"{row[f'minimum_{name}'].item():.8g}" for name in parts)]
        figures.append(percent(row["minimum_share"].item()))
        if sampled:
            figures.append(f"{row['minimum_share_low'].item():.2%} to {row['minimum_share_high'].item():.2%}")
        figures += [
            f"{value:.{kept}g}" for value, kept in zip(params[index, :MAX_PARAMETERS], digits[index], strict=False)
        ]
        figures += [f"{period:.7g}" for period in row["minimum_period"].values] if periods else []
        figures.append("–" if np.isnan(sharpness := row["minimum_sharpness"].item()) else f"{sharpness:.5g}")
        rows.append([str(index), *figures, findings.remarks(row)])
    return columns(rows) + and_more(count - MAX_MINIMA)


def and_more(count: int) -> str:
    return f"\n… and {count:,} more, which --json lists." * (count > 0)


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if 0 < share < 0.001 else f"{share:.2%}"


def _counted(counts: dict[str, int], meanings: list[str], total: int) -> str:
    lines = columns([[label, f"{count:,}", f"{count / total:.2%}"] for label, count in counts.items()]).split("\n")
    return "\n".join(f"{line}  {meaning}" for line, meaning in zip(lines, meanings, strict=True))


def _statuses(result: xr.Dataset) -> str:
    counts = {status: count for status, count in records.status_counts(result).items() if count}
    by_label = {status.label: count for status, count in counts.items()}
    text = _counted(by_label, [status.meaning for status in counts], sum(counts.values()))
    late = records.count_not_arrived(result)
    lowest = "" if findings.warning(result) else summary.describe_lowest(result)
    return "\n".join(filter(None, [text, summary.describe_arrivals(result, late), _resting_place(result), lowest]))


def _resting_place(result: xr.Dataset) -> str:
    """Of the stalled run with the lowest loss."""
    places = []
    for piece in pieces(result):
        if len(rows := np.flatnonzero(piece["status"].values == Status.STALLED)):
            losses, ends = piece["final_loss"].values.ravel()[rows], piece["final_params"].values
            places.append((losses.min(), *ends.reshape(-1, ends.shape[-1])[rows[losses.argmin()]]))
    if not places:
        return ""
    loss, *params = min(places)
    where = summary.assignments(zip(result["parameter"].values, params, strict=True), 7)
    return f"The lowest of the stalled runs rests at {where}, with loss {loss:.6g}."


def _runs(result: xr.Dataset) -> str:
    names, count = result["parameter"].values[:MAX_PARAMETERS], result["basin"].size
    ends, losses = result["final_params"].values.reshape(count, -1), result["final_loss"].values.ravel()
    outcome = outcomes(result["basin"].values, result["status"].values).ravel()
    steps = result["steps_to_converge"].values.ravel()
    rows = [["run", "outcome", "converged at step", "final loss", *(f"final {name}" for name in names)]]
    for run, name in enumerate(summary.run_names(result)):
        figures = [f"{value:.7g}" for value in (losses[run], *ends[run, :MAX_PARAMETERS])]
        rows.append(
            [name or "1", outcome_name(outcome[run]), "–" if np.isnan(steps[run]) else f"{steps[run]:,.0f}", *figures]
        )
    return columns(rows)


def _scores(result: xr.Dataset) -> str:
    if not records.has_scores(result):
        return ""
    table, heading = scores(result), "Steps and gradients are those to converge on the best minimum"
    if schema.tuned_axes(result):
        table = table.sort_values(["share", "gradients", "final_loss"], ascending=[False, True, True], kind="stable")
        count = f"The first {_MAX_SCORES} of " * (len(table) > _MAX_SCORES) + f"{len(table):,} settings"
        heading = f"{count}, best first. {heading}"
    return f"{heading}\n({summary.describe_convergence(result)}):\n{columns(score_cells(table[:_MAX_SCORES]))}"


def _shares(result: xr.Dataset) -> str:
    if (table := records.share_table(result)) is None:
        return ""
    name, share = table["share"].dims[0], table["share"].values
    chancy = np.flatnonzero(share.max(axis=1) < (0.9995 if len(share) > 20 else 2))
    rows = [[str(name), "commonest", "share", "", "next", "share", ""]]
    for row in chancy[:: -(-len(chancy) // _MAX_ROWS) or 1]:
        cells = []
        for column in np.argsort(-share[row], kind="stable")[: min(2, np.count_nonzero(share[row]))]:
            low, high = (table[key].values[row, column] for key in ("share_low", "share_high"))
            cells += [str(table["outcome"].values[column]), f"{share[row, column]:.3f}", f"({low:.3f} to {high:.3f})"]
        rows.append([f"{table[name].values[row]:.7g}", *cells, "", "", ""][:7])
    heading = f"Shares of {result.sizes['seed']:,} seeds, with {CONFIDENCE:.0%} intervals"
    return f"{heading}{', at starts where the seeds differ' * (len(share) > 20)}:\n{columns(rows)}"


def _boundaries(result: xr.Dataset) -> str:
    if not (count := result.sizes["boundary"]):
        return "The outcome does not change in this range."
    sides = [outcomes(result[f"basin_{side}"].values, result[f"status_{side}"].values) for side in ("below", "above")]
    seeded = "share" in result
    rows = [["even odds at", "chance from", "to"] if seeded else ["boundary", "low", "high"]]
    rows[0] += ["below", "above"]
    for index in range(min(count, _MAX_ROWS)):
        places = [f"{result[name].values[index]:.{6 if seeded else 8}g}" for name in ("crossing", "low", "high")]
        rows.append([*places, *(outcome_name(side[index]) for side in sides)])
    return columns(rows) + and_more(count - _MAX_ROWS)
