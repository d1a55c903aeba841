// One run: its loss, its fit or its parameters, and the player that steps through them.

import { FONT, INK } from "./panel.js";
import { assignments, byId, figure, literal, spoken, swatch, whereIs } from "./text.js";

const LINE = "#0072b2";
const NOW = "#d55e00";
const FRAME_MILLISECONDS = 60;
const MOST_LINES = 8;

function chart(id, traces, xaxis, yaxis, more = {}) {
  const box = byId(id);
  const axis = ({ title, ...rest }) => ({ title: { text: literal(title), standoff: 2 }, exponentformat: "e", zeroline: false, ...rest });
  const size = { width: box.clientWidth, height: box.clientHeight, margin: { l: 58, r: 12, t: 2, b: 30 } };
  const layout = { xaxis: axis(xaxis), yaxis: axis(yaxis), font: FONT, showlegend: false, ...size, ...more };
  Plotly.react(box, traces, layout, { staticPlot: true });
}

/** A run that blows up must not flatten the rest of its curve. */
const tame = (values, limit) => Array.from(values, (value) => (Math.abs(value) <= limit ? value : null));

export class Player {
  constructor(about, onFrame) {
    this.about = about;
    this.onFrame = onFrame;
    byId("play").onclick = () => (this.timer ? this.pause() : this.play());
    byId("frame").oninput = ({ target }) => {
      this.pause();
      this.seek(Number(target.value));
    };
    new ResizeObserver(() => this.run && this.draw()).observe(byId("run"));
    this.clear();
  }

  say(state, ...note) {
    this.pause();
    byId("run").dataset.state = state === "working" && !this.run ? "first" : state;
    byId("run-note").replaceChildren(...note);
    byId("run-note").title = byId("run-note").textContent;
  }

  clear() {
    this.run = null;
    this.say("empty", this.about.frozen ? "Runs cannot be followed without the problem." : "Click a start to watch it run.");
  }

  show(run, from) {
    this.run = run;
    const [label, meaning] = this.about.statuses[run.status];
    const ending = run.basin < 0 ? `${label}: ${meaning}` : `in the basin of loss ${figure(run.minima.loss[0])}, at ${whereIs(run.minima, 0)}`;
    this.say("ready", swatch(run.colour), `The run from ${from} ends ${ending}${run.late ? ". It had not yet arrived when its steps ran out" : ""}`);
    byId("frame").max = run.frame_step.length - 1;
    this.seek(run.frame_step.length - 1);
  }

  /** One parameter at each recorded step, or null if the name is no parameter. */
  track(name) {
    const { minima, path_params: params, step } = this.run;
    const place = minima.names.indexOf(name);
    return place < 0 ? null : Array.from(step, (_, at) => params[at * minima.names.length + place]);
  }

  get record() {
    return this.run.step.indexOf(this.run.frame_step[this.frame]);
  }

  play() {
    if (this.frame === this.run.frame_step.length - 1) this.seek(0);
    byId("play").textContent = "Pause";
    const next = () => (this.frame + 1 < this.run.frame_step.length ? this.seek(this.frame + 1) : this.pause());
    this.timer = setInterval(next, FRAME_MILLISECONDS);
  }

  pause() {
    this.timer = clearInterval(this.timer);
    byId("play").textContent = "Play";
  }

  seek(frame) {
    byId("frame").value = this.frame = frame;
    const { step, path_loss: loss, minima } = this.run;
    const now = minima.names.map((name) => this.track(name)[this.record]);
    const text = `step ${step[this.record]}: loss ${figure(loss[this.record])}, ${assignments(minima.names, now, minima.fixed)}`;
    byId("run-now").textContent = byId("frame").ariaValueText = text;
    this.draw();
    this.onFrame();
  }

  draw() {
    const { step, path_loss: loss, minima } = this.run;
    const steps = Array.from(step, (count) => count + 1);
    const ticks = [0, 1, 10, 100, 1e3, 1e4, 1e5, 1e6];
    const along = { title: "step", type: "log", tickvals: ticks.map((tick) => tick + 1), ticktext: ticks.map(String) };
    const losses = tame(loss, 1e6 * Math.abs(loss[0]) || 1e100);
    const finite = losses.filter((value) => value !== null);
    const decades = Math.log10(Math.max(...finite) / Math.min(...finite.filter(Boolean)));
    const scale = finite.every((value) => value >= 0) && decades > 2 ? { type: "log", dtick: Math.ceil(decades / 4) } : { type: "linear" };
    const curve = { x: steps, y: losses, mode: "lines", line: { color: LINE, width: 1.5 } };
    const dot = { x: [steps[this.record]], y: [losses[this.record]], mode: "markers", marker: { color: NOW, size: 8 } };
    chart("run-loss", [curve, dot], along, { title: "loss", ...scale });
    if (this.run.curve_x) return this.drawFit();

    const lines = minima.names.filter((name) => !minima.fixed.includes(name)).slice(0, MOST_LINES).map((name) => {
      const values = this.track(name).map((value, at) => (losses[at] === null ? null : value));
      return { x: steps, y: values, name: literal(spoken(name)), mode: "lines", line: { width: 1.5 } };
    });
    const at = steps[this.record];
    const shapes = [{ type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: 1, line: { color: NOW, width: 1 } }];
    const colorway = [LINE, "#009e73", "#aa4499", "#e69f00", "#332288", "#88ccee", "#999933", "#882255"];
    chart("run-fit", lines, along, { title: "parameters" }, { showlegend: true, shapes, colorway });
  }

  drawFit() {
    const { data_x: x, data_y: y, curve_x: along, curve_y: curves } = this.run;
    const [low, high] = [Math.min(...y), Math.max(...y)];
    const room = 0.25 * (high - low) || 1;
    const fit = tame(curves.subarray(this.frame * along.length, (this.frame + 1) * along.length), 1e3 * (Math.abs(high) + room));
    // Plotly draws each marker as an element of its own, which is too slow for a film of much data.
    const dots = { x: Array.from(x).flatMap((value) => [value, value, null]), y: Array.from(y).flatMap((value) => [value - room / 40, value + room / 40, null]) };
    const data = x.length > 300 ? { ...dots, mode: "lines", line: { color: INK, width: 2, simplify: false } } : { x, y, mode: "markers", marker: { color: INK, size: 3.5 } };
    const [across, up] = this.about.labels;
    const curve = { x: along, y: fit, mode: "lines", line: { color: NOW, width: 1.5, simplify: false } };
    const traces = x.length > 300 ? [data, curve] : [curve, data];
    chart("run-fit", traces, { title: across, range: [along[0], along.at(-1)] }, { title: up, range: [low - room, high + room] });
  }
}
