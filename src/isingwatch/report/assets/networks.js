// The network before and after an alarm: as a ring of its neighbourhood, and as clustered matrices.

const ABSENT = 0.05;
const UNMEASURED = -128;
const MOST_NAMES_SPELLED_OUT = 30;

const isDrawn = (link, side) => link.role === "rival" || (link.absent !== side && Math.abs(link[side]) >= ABSENT);

function ring(network, side, width) {
  const { names, places, marked, links } = network;
  const margin = Math.min(Math.max(...names.map((name) => textWidth(name, 700))) + 12, 0.37 * width);
  const height = Math.max(Math.ceil(names.length / 2) * (width > 400 ? 28 : 24), 120);
  const reach = Math.min(width / 2 - margin, 0.6 * height);
  const points = places.map(([x, y]) => [width / 2 + x * reach, height / 2 + y * (height / 2 - 12)]);
  const drawn = links.map((link) => {
    const [a, b] = link.ends.map((end) => points[end]);
    const value = link[side];
    if (!isDrawn(link, side)) return null;
    // Bowing towards the middle keeps a link off the nodes that lie between its ends.
    const bow = Math.abs(link.ends[0] - link.ends[1]) === 1 ? 0 : 0.55;
    const bend = [width / 2, height / 2].map((middle, i) => (bow * middle + ((1 - bow) * (a[i] + b[i])) / 2));
    const kind = `link ${link.role}${value < 0 && link.role !== "rival" ? " negative" : ""}`;
    const tip = `${link.ends.map((end) => names[end]).join(" and ")}: ${link.before} before, ${link.after} after`;
    const thickness = link.role === "changed" ? 1 + 6 * Math.abs(value) : 0.5 + 3 * Math.abs(value);
    return svg("path", { class: kind, d: `M${a}Q${bend} ${b}`, "stroke-width": thickness }, svg("title", {}, tip));
  });
  const nodes = points.map(([x, y], i) => {
    const [isMarked, onLeft] = [marked.includes(i), places[i][0] < 0];
    const room = (onLeft ? x : width - x) - 11;
    return svg(
      "g",
      {},
      svg("title", {}, names[i]),
      isMarked ? box("node marked", x - 6, y - 6, 12, 12) : circle("node", x, y, 4.5),
      label(shortened(names[i], room, isMarked ? 700 : 400), x + (onLeft ? -10 : 10), y + 4, onLeft ? "end" : "start", isMarked ? "name marked" : "name"),
    );
  });
  return svg("svg", { width, height, role: "img", "aria-label": `The network ${side} the change` }, drawn, nodes);
}

function networkLegend({ network, indirect }) {
  const sample = (kind, thickness) => svg("path", { class: `link ${kind}`, d: "M2 7H24", "stroke-width": thickness });
  const has = (test) => network.links.some(test);
  return html(
    "p",
    { class: "legend" },
    key(box("node marked", 7, 1, 12, 12), "named by the alarm"),
    has((link) => link.role === "changed") && key(sample("changed", 4), indirect ? "the pair that was read" : "changed link"),
    has((link) => link.role === "context") && key(sample("context", 2), "other link"),
    has((link) => link.role === "rival") && key(sample("rival", 2), "runner-up"),
    has((link) => link.role !== "rival" && ["before", "after"].some((side) => isDrawn(link, side) && link[side] < 0)) &&
      key(sample("context negative", 2), "negative correlation"),
  );
}

function shade(share) {
  const end = share > 0 ? [0, 84, 147] : [196, 82, 0];
  return end.map((part) => Math.round(255 + (part - 255) * Math.min(Math.abs(share), 1)));
}

function matrixCanvas(matrix, valueAt, limit, onPoint) {
  const { size, marks } = matrix;
  const cell = Math.ceil(640 / size);
  const canvas = html("canvas", { width: cell * size, height: cell * size, role: "img", "aria-label": "Correlations" });
  const pen = canvas.getContext("2d");
  for (let row = 0; row < size; row++) {
    for (let column = 0; column < size; column++) {
      const value = valueAt(row, column);
      pen.fillStyle = Number.isNaN(value) ? "#c8cdd4" : `rgb(${shade(value / limit)})`;
      pen.fillRect(column * cell, row * cell, cell, cell);
    }
  }
  pen.lineWidth = 3;
  for (const [first, second] of marks) {
    if (first === undefined) continue;
    // Each pair appears twice. Marking one leaves the other in plain sight.
    const [row, column] = [Math.min(first, second ?? first), Math.max(first, second ?? first)];
    pen.beginPath();
    pen.arc((column + 0.5) * cell, (row + 0.5) * cell, Math.max(cell / 2, 10), 0, 2 * Math.PI);
    pen.stroke();
  }
  const point = (event) => {
    const cellAt = (offset) => Math.min(Math.max(Math.floor((offset / canvas.clientWidth) * size), 0), size - 1);
    onPoint(cellAt(event.offsetY), cellAt(event.offsetX));
  };
  return fill(canvas, { onpointermove: point, onpointerdown: point }, []);
}

function matrices(matrix, names, signals) {
  const { size, nodes, order } = matrix;
  const cells = Int8Array.from(atob(matrix.cells), (letter) => letter.charCodeAt(0));
  const stored = (row, column) => (cells[row * size + column] === UNMEASURED ? NaN : cells[row * size + column] / 100);
  const before = (a, b) => stored(Math.min(a, b), Math.max(a, b));
  const after = (a, b) => stored(Math.max(a, b), Math.min(a, b));
  const spoken = (value) => (Number.isNaN(value) ? "unknown" : value.toFixed(2));
  const sizes = cells.filter((cell) => cell !== UNMEASURED).map(Math.abs).sort();
  const limit = Math.max(Math.ceil(sizes[Math.floor(0.995 * sizes.length)] / 10) / 10, 0.5);
  const members = (cell) =>
    order.slice(Math.floor((cell * nodes) / size), Math.floor(((cell + 1) * nodes) / size)).map((n) => names[n]).join(", ");
  const readout = html("p", { class: "hint", id: "cell" }, "Point at a cell to read it.");
  const onPoint = (a, b) => {
    readout.textContent = a === b ? members(a) : `${members(a)} with ${members(b)}: ${spoken(before(a, b))} before, ${spoken(after(a, b))} after.`;
  };
  const panel = (title, valueAt) =>
    html("figure", {}, html("figcaption", {}, html("b", {}, title)), matrixCanvas(matrix, valueAt, limit, onPoint));
  const ramp = html("span", { class: "scale" });
  ramp.style.background = `linear-gradient(to right, rgb(${shade(-1)}), #fff, rgb(${shade(1)}))`;
  return [
    html("h3", {}, `Correlations among ${nodes < signals ? `${whole(nodes)} of the` : "all"} ${whole(signals)} signals`),
    html("p", {}, `The mean correlation went from ${spoken(matrix.means[0])} to ${spoken(matrix.means[1])}.`),
    html("div", { class: "panels matrices" },
      panel("Before", before), panel("After", after), panel("Difference", (a, b) => after(a, b) - before(a, b))),
    html("p", { class: "legend" }, html("span", {}, `−${limit}`, ramp, `+${limit}`), key(circle("chosen", 13, 7, 5), "named by the alarm"),
      key(box("pause", 7, 1, 12, 12), "not measured")),
    html("p", { class: "hint" }, "Signals that move together are side by side.",
      nodes <= MOST_NAMES_SPELLED_OUT && ` From the top and from the left: ${order.map((n) => names[n]).join(", ")}.`,
      size < nodes && " Each cell is the mean over a few such neighbours."),
    readout,
  ];
}
