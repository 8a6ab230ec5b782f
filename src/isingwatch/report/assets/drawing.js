"use strict";
// Elements and axes. Text only ever enters the page as text nodes, so a name cannot become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

function replace(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

const byId = (id) => document.getElementById(id);
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
const box = (kind, x, y, width, height) => svg("rect", { class: kind, x, y, width: Math.max(width, 1), height });
const label = (text, x, y, anchor, kind = "") => svg("text", { x, y, "text-anchor": anchor, class: kind }, text);
const flag = (x, y) => svg("path", { class: "flag", d: `M${x - 6} ${y - 6}h12l-6 11z` });
const tick = (x, y) => svg("path", { class: "resolved", d: `M${x} ${y - 6}l6 6l-6 6l-6 -6z` });
const circle = (kind, cx, cy, r) => svg("circle", { class: kind, cx, cy, r });
const key = (shape, text) => html("span", {}, svg("svg", { width: 26, height: 14 }, shape), text);
const whole = (number) => number.toLocaleString("en-US");
const rowsText = (start, stop) => (stop > start + 1 ? `rows ${whole(start)} to ${whole(stop - 1)}` : stop > start ? `row ${whole(start)}` : "no rows");
const legend = (...keys) => html("p", { class: "legend" }, keys);
const hint = (...parts) => html("p", { class: "hint" }, parts);
const figure = (title, note, ...parts) =>
  html("figure", {}, html("figcaption", {}, html("b", {}, title), note && html("span", {}, ` ${note}`)), parts);
// The view box lets a picture shrink to the paper.
const picture = (width, height, name, ...parts) =>
  svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name }, parts);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);

const FIGURE_EDGES = 18;
const PANEL_GAP = 8;
const NARROWEST_PANEL = 290;

// Figures in two columns, if they fit. Each maker is given the width inside its figure.
function panels(width, makers) {
  const columns = makers.length > 1 && width >= 2 * NARROWEST_PANEL + PANEL_GAP ? 2 : 1;
  const inner = Math.floor((width - (columns - 1) * PANEL_GAP) / columns) - FIGURE_EDGES;
  return html("div", { class: `panels columns-${columns}` }, makers.map((make) => make(inner)));
}

const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

// The other half of packing.py. A missing value is NaN.
function unpacked({ low, unit, series }) {
  return series.map((text) => Array.from(new Uint16Array(bytesOf(text).buffer), (count) => (count === 0xffff ? NaN : low + unit * count)));
}

// The other half of `abridged`.
function unabridged(texts) {
  let letters = [];
  return texts.map((text) => (letters = [...letters.slice(0, Number(text.slice(0, 2))), ...text.slice(2)]).join(""));
}

// Indices, in the runs that no missing value breaks.
function unbrokenRuns(values) {
  const present = values.flatMap((value, i) => (Number.isNaN(value) ? [] : [i]));
  // A signal that is read only in every few rows is still one line.
  const usual = present.slice(1).map((i, before) => i - present[before]).sort((a, b) => a - b)[present.length >> 1] ?? 1;
  const runs = [];
  present.forEach((i, place) => (place && i - present[place - 1] <= usual ? runs.at(-1).push(i) : runs.push([i])));
  return runs;
}

// `x` places an index, and `y` a value.
function curve(kind, values, x, y) {
  const point = (i) => `${x(i).toFixed(1)} ${y(values[i]).toFixed(1)}`;
  return svg("path", { class: kind, d: unbrokenRuns(values).map((run) => `M${run.map(point).join("L")}h0`).join("") });
}

function shade(share) {
  const end = share > 0 ? [0, 84, 147] : [196, 82, 0];
  return end.map((part) => Math.round(255 + (part - 255) * Math.min(Math.abs(share), 1)));
}

const ramp = (...shares) =>
  html("span", { class: "scale", style: `background: linear-gradient(to right, ${shares.map((share) => `rgb(${shade(share)})`)})` });

function extent(values) {
  const present = values.filter(Number.isFinite);
  const [low, high] = present.length ? [Math.min(...present), Math.max(...present)] : [0, 0];
  const margin = (high - low) / 25 || Math.abs(low) / 10 || 1;
  return [low - margin, high + margin];
}

const ruler = document.createElement("canvas").getContext("2d");
function textWidth(text, weight = 400) {
  ruler.font = `${weight} 12px system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

// The longest spelling that fits. If none does, the shortest is squeezed: cutting it could make two names alike.
function nameLabel(spellings, room, x, y, anchor, isMarked) {
  const fitting = spellings.find((text) => textWidth(text, isMarked ? 700 : 400) <= room);
  const element = label(fitting ?? spellings.at(-1), x, y, anchor, isMarked ? "name marked" : "name");
  return fill(element, fitting === undefined ? { textLength: room, lengthAdjust: "spacingAndGlyphs" } : {}, []);
}

function roundTicks(low, high, most) {
  const rough = (high - low || 1) / most;
  const step = [1, 2, 5, 10].map((m) => m * 10 ** Math.floor(Math.log10(rough))).find((s) => s >= rough);
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high + step / 1e6 && ticks.length <= most; n++) ticks.push(+(n * step).toPrecision(15));
  return ticks;
}

const isDate = (time) => /^\d{4}-\d\d-\d\d/.test(time);
const completed = (time) => time + "0000-01-01T00:00:00".slice(time.length);
const clock = (time) => Date.parse(`${completed(time).slice(0, 19)}Z`);

// Dates are marked where the year turns or, failing that, the month, the day, the hour or the minute.
function calendarTicks(labels) {
  if (!labels.every(([, time]) => isDate(time))) return null;
  for (const length of [4, 7, 10, 13, 16]) {
    const ticks = labels.slice(1).flatMap(([row, time], i) => {
      const [earlierRow, earlier] = labels[i];
      const turn = completed(completed(time).slice(0, length));
      if (!(clock(earlier) < clock(turn))) return [];
      const place = scale(clock(earlier), clock(time), earlierRow, row)(clock(turn));
      return [[place, length > 10 ? turn.slice(5, 16).replace("T", " ") : turn.slice(0, length)]];
    });
    if (ticks.length >= 3) return ticks;
  }
  return null;
}

function timeTicks(allLabels, start, stop, width) {
  const labels = allLabels.filter(([row]) => start <= row && row <= stop);
  if (labels.length < 2) {
    const most = Math.max(width / (textWidth(`row ${whole(stop)}`) + 24), 2);
    const rows = roundTicks(start, stop - 1, most).filter(Number.isInteger);
    return rows.map((row, i) => [row, i ? whole(row) : `row ${whole(row)}`]);
  }
  const plain = (time) => (typeof time === "number" ? `${+time.toPrecision(10)}` : time);
  const ticks = calendarTicks(labels) ?? labels.map(([row, time]) => [row, plain(time)]);
  const room = Math.max(...ticks.map(([, text]) => textWidth(text))) + 36;
  const every = Math.ceil(ticks.length / Math.max(Math.floor(width / room), 2));
  return ticks.filter((_, i) => i % every === 0);
}

function timeAxis(labels, start, stop, x, y, width) {
  let taken = -Infinity;
  const ticks = timeTicks(labels, start, stop, x(stop) - x(start)).map(([row, text]) => {
    const half = textWidth(text) / 2;
    const middle = clamp(x(row), half, width - half);
    if (middle - half < taken + 6) return null;
    taken = middle + half;
    return [line("axis", x(row), y, x(row), y + 4), label(text, middle, y + 19, "middle")];
  });
  return [line("axis", x(start), y, x(stop), y), ticks];
}

function numberText(value) {
  const size = Math.abs(value);
  const text = size >= 1e9 || (size && size < 1e-4) ? value.toExponential() : value.toLocaleString("en-US", { maximumFractionDigits: 12 });
  return text.replace("-", "−");
}

const axisRoom = (ticks) => Math.ceil(Math.max(24, ...ticks.map((value) => textWidth(numberText(value))))) + 8;

function valueAxis(ticks, y, left, right) {
  return ticks.map((value) => [line("grid", left, y(value), right, y(value)), label(numberText(value), left - 6, y(value) + 4, "end")]);
}

const FOUND_WORDS = { alarm: "alarm", resolution: "when that was seen", withdrawal: "withdrawal" };
const foundMark = ({ kind }, x, y) => svg("g", { class: kind === "alarm" ? "" : "withdrawn" }, flag(x, y));

// The start of the change with its range, and the row that told of it.
function changeMarks(entry, x, start, top, bottom) {
  const at = (row) => x(Math.max(row, start));
  const [[low, high], [change, row]] = [entry.pictures.interval, entry.rows];
  const isOver = entry.kind === "resolution";
  return [
    box("interval", at(low), top, at(high) - at(low), bottom - top),
    entry.kind in FOUND_WORDS && [line("lag", x(row), top - 8, x(row), bottom), foundMark(entry, x(row), top - 9)],
    isOver ? tick(at(change), top - 9) : circle("start", at(change), top - 9, 3.5),
  ];
}

function changeKeys(entry) {
  if (entry.kind === "difference") return key(circle("start", 13, 7, 3.5), "where the second side begins");
  const [mark, event] = entry.kind === "resolution" ? [tick(13, 7), "end"] : [circle("start", 13, 7, 3.5), "start"];
  return [
    key([box("interval", 3, 0, 20, 14), mark], `estimated ${event}, and its range`),
    entry.kind in FOUND_WORDS && key(foundMark(entry, 13, 7), FOUND_WORDS[entry.kind]),
  ];
}
