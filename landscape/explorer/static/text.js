// Numbers and names as text. Nothing here or elsewhere on the page is ever set as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

/** Plotly reads tags and entities in its labels. */
export const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function figure(value, digits = 6) {
  if (value === null || !Number.isFinite(value)) return "not finite";
  const rounded = Number(value.toPrecision(clamp(digits, 1, 17)));
  return rounded && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7) ? rounded.toExponential() : String(rounded);
}

/** The significant digits that tell `value` from one that is `gap` away. */
export const digitsFor = (value, gap) => clamp(Math.ceil(Math.log10(Math.abs(value) / gap)) + 1 || 1, 1, 17);

export const percent = (share) => (share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);

export const spoken = (name) => (["learning_rate", "batch_size"].includes(name) ? name.replace("_", " ") : name);

export function assignments(names, values, hidden = [], digits = 4) {
  const all = names.flatMap((name, at) => (hidden.includes(name) ? [] : [`${name}\u00a0=\u00a0${figure(values[at], digits[at] ?? digits)}`]));
  return all.slice(0, 6).join(", ") + (all.length > 6 ? ", …" : "");
}

export const whereIs = (minima, index) => assignments(minima.names, minima.params[index], minima.fixed, minima.digits[index]);
