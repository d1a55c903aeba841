// What the page says about a picture: its legend, its colour bar, its measures and the cell under the cursor.

import { SIDES } from "./address.js";
import { cellAt, valueAt } from "./spans.js";
import { byId, digitsFor, element, figure, percent, spoken, swatch, whereIs } from "./text.js";

export function showLegend({ legend, minima, scale, description }) {
  const items = legend.map(({ colour, share, minimum, title, detail, lost }) => {
    title ??= `${minimum}: loss ${figure(minima.loss[minimum])}${minima.degenerate[minimum] ? ", a family" : ""}${minima.kink[minimum] ? ", on a kink" : ""}`;
    const parts = [element("span", {}, title), element("span", {}, percent(share)), element("small", {}, detail ?? whereIs(minima, minimum).replaceAll("\u00a0", ""))];
    return element("li", lost ? { title: detail } : {}, swatch(colour), ...parts.slice(0, lost ? 2 : 3));
  });
  // Starts that reach no minimum stay in sight, however long the list of minima is.
  byId("legend").replaceChildren(...items.filter((_, at) => !legend[at].lost));
  byId("lost").replaceChildren(...items.filter((_, at) => legend[at].lost));
  byId("description").textContent = description.join("\n");
  byId("ramp").style.background = `linear-gradient(to right, ${scale.colours.slice(0, -1)})`;
  const gap = (scale.ticks.at(-1) - scale.ticks[0]) / 4;
  const ticks = scale.ticks.map((tick) => figure(tick, Math.max(2, digitsFor(tick, gap))));
  if (ticks.join("").length > 24) ticks.splice(1, 1);
  byId("ticks").replaceChildren(...ticks.map((tick) => element("span", {}, tick)));
}

export function showMeasures({ entropy, boundary_entropy: boundary, exponent, error, dimension } = {}) {
  const fixed = (value, digits) => (Math.abs(value) < 0.5 * 10 ** -digits ? 0 : value).toFixed(digits);
  const rows = [
    ...(entropy === undefined ? [] : [["basin entropy", fixed(entropy, 3)], ["boundary entropy", fixed(boundary, 3)]]),
    ...(exponent == null ? [] : [["uncertainty exponent", `${fixed(exponent, 2)} ± ${fixed(error, 2)}`], ["boundary dimension", fixed(dimension, 2)]]),
  ];
  byId("measures").replaceChildren(...rows.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

/** The picture's cell at these shares of the view, and the start that it stands for. */
export function cellUnder(view, picture, shares) {
  const [row, column] = SIDES.map((side) => cellAt(view[side], picture[side], valueAt(view[side], shares[side])));
  if (row < 0 || column < 0) return null;
  return { index: row * picture.across.length + column, start: { up: picture.up[row], across: picture.across[column] } };
}

export function startText(view, start) {
  const told = SIDES.map((side) => {
    const { name, low, high, count, log } = view[side];
    const gap = (log ? start[side] * Math.log1p((high - low) / low) : high - low) / count;
    return `${spoken(name)} = ${figure(start[side], Math.max(4, digitsFor(start[side], gap)))}`;
  });
  return told.join(", ");
}

export function cellText(about, view, picture, { index, start }) {
  const { minima } = picture;
  const basin = picture.basin[index];
  const [label, meaning] = about.statuses[picture.status[index]];
  const facts = [
    picture.start_loss && `starting loss ${figure(picture.start_loss[index])}`,
    picture.computed[index] ? `final loss ${figure(picture.final_loss[index])}` : "filled in, not run",
    picture.late[index] && "not yet arrived",
    Number.isFinite(picture.cost?.[index]) && `${figure(picture.cost[index])} ${view.shade} to converge`,
  ];
  const outcome = basin < 0 ? `${label}: ${meaning}` : `minimum ${basin}: loss ${figure(minima.loss[basin])}, at ${whereIs(minima, basin)}`;
  return [`${startText(view, start)}: ${facts.filter(Boolean).join(", ")}\n`, swatch(picture.colours[picture.paint[index]]), outcome];
}
