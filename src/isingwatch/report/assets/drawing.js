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

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
const box = (kind, x, y, width, height) => svg("rect", { class: kind, x, y, width: Math.max(width, 1), height });
const label = (text, x, y, anchor, kind = "") => svg("text", { x, y, "text-anchor": anchor, class: kind }, text);
const flag = (x, y) => svg("path", { class: "flag", d: `M${x - 6} ${y - 6}h12l-6 11z` });
const circle = (kind, cx, cy, r) => svg("circle", { class: kind, cx, cy, r });
const key = (shape, text) => html("span", {}, svg("svg", { width: 26, height: 14 }, shape), text);
const whole = (number) => number.toLocaleString("en-US");
const percent = (share) => `${+(100 * share).toFixed(1)}%`;
const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);

const ruler = document.createElement("canvas").getContext("2d");
function textWidth(text, weight = 400) {
  ruler.font = `${weight} 12px system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

// Long names often differ only at their ends, so the middle goes.
function shortened(text, width, weight) {
  const letters = [...text];
  for (let kept = Math.min(letters.length, 60); kept > 2 && textWidth(text, weight) > width; kept--) {
    text = [...letters.slice(0, kept >> 1), "…", ...letters.slice(-((kept + 1) >> 1))].join("");
  }
  return text;
}

function roundTicks(low, high, most) {
  const rough = (high - low || 1) / most;
  const step = [1, 2, 5, 10].map((m) => m * 10 ** Math.floor(Math.log10(rough))).find((s) => s >= rough);
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high + step / 1e6; n++) ticks.push(+(n * step).toPrecision(12));
  return ticks;
}

// Dates are marked where the year turns or, failing that, the month, the day, the hour or the minute.
function calendarTicks(labels) {
  if (!labels.every(([, time]) => /^\d{4}-\d\d-\d\d/.test(time))) return null;
  const completed = (time) => time + "0000-01-01T00:00:00".slice(time.length);
  const clock = (time) => Date.parse(`${completed(time).slice(0, 19)}Z`);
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

function timeTicks(labels, start, stop, width) {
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
    const middle = Math.min(Math.max(x(row), half), width - half);
    if (middle - half < taken + 6) return null;
    taken = middle + half;
    return [line("axis", x(row), y, x(row), y + 4), label(text, middle, y + 17, "middle")];
  });
  return [line("axis", x(start), y, x(stop), y), ticks];
}

function valueAxis(ticks, y, left, right, shown) {
  return ticks.map((v) => [line("grid", left, y(v), right, y(v)), label(shown(v), left - 6, y(v) + 4, "end")]);
}
