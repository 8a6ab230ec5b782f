// Every pair's correlation, as matrices that a pointer, a finger or the arrow keys can read.

const UNMEASURED = -128;
const LABEL_HEIGHT = 13;
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function cellsCanvas(size, valueAt, limit) {
  const cell = Math.ceil(480 / size);
  const canvas = html("canvas", { width: cell * size, height: cell * size });
  const pen = canvas.getContext("2d");
  for (let row = 0; row < size; row++) {
    for (let column = 0; column < size; column++) {
      const value = valueAt(row, column);
      pen.fillStyle = Number.isNaN(value) ? "#c8cdd4" : `rgb(${shade(value / limit)})`;
      pen.fillRect(column * cell, row * cell, cell, cell);
    }
  }
  // A canvas is drawn at once, where an image might still be loading when the page is printed.
  return canvas;
}

// As many as have room, beginning with those that the change names.
function labelledCells(size, marked, pitch) {
  const chosen = [];
  for (const cell of [...marked, ...Array(size).keys()]) {
    if (chosen.every((other) => Math.abs(other - cell) * pitch >= LABEL_HEIGHT)) chosen.push(cell);
  }
  return chosen;
}

function matrixPicture({ size, marks }, spellingsOf, canvas, width, onCell) {
  const marked = marks.flat();
  const longest = Math.max(...Array.from({ length: size }, (_, cell) => textWidth(spellingsOf(cell)[0], 700)));
  const margin = Math.ceil(Math.min(longest + 8, 0.32 * width));
  const side = Math.min(width - margin - 8, 40 * size, 520);
  const pitch = side / size;
  const middle = (cell) => (cell + 0.5) * pitch + 8;
  const names = labelledCells(size, marked, pitch).map((cell) => {
    const name = (x, y) => nameLabel(spellingsOf(cell), margin - 6, x, y, "end", marked.includes(cell));
    const foot = [margin - 8 + middle(cell) + 4, side + 14];
    return [name(margin - 4, middle(cell) + 4), fill(name(...foot), { transform: `rotate(-90 ${foot})` }, [])];
  });
  // Each pair appears twice. Marking one leaves the other in plain sight.
  const rings = marks.filter((cells) => cells.length).map((cells) =>
    circle("chosen", margin - 8 + middle(Math.max(...cells)), middle(Math.min(...cells)), Math.max(pitch / 2, 5)));
  const cursor = box("cursor", 0, 0, pitch, pitch);
  let at = marks[0]?.length ? [Math.min(...marks[0]), Math.max(...marks[0])] : [0, 1];
  const go = (...cell) => {
    at = cell.map((each) => clamp(each, 0, size - 1));
    fill(cursor, { class: "cursor shown", x: margin + at[1] * pitch, y: 8 + at[0] * pitch }, []);
    onCell(...at);
  };
  const onpointerdown = (event) => {
    const frame = canvas.getBoundingClientRect();
    go(Math.floor(((event.clientY - frame.top) / frame.height) * size), Math.floor(((event.clientX - frame.left) / frame.width) * size));
  };
  const onkeydown = (event) => {
    if (!(event.key in ARROWS) || event.altKey) return;
    event.preventDefault();
    go(...at.map((cell, i) => cell + ARROWS[event.key][i]));
  };
  const cells = svg("foreignObject", { x: margin, y: 8, width: side, height: side }, fill(canvas, { onpointerdown, onpointermove: onpointerdown }, []));
  const drawn = picture(margin + side + 8, side + margin + 8, "Correlations: the arrow keys move from cell to cell", cells, names, rings, cursor);
  return fill(drawn, { tabindex: 0, role: "application", onkeydown, onfocus: () => go(...at) }, []);
}

function matrixPart(entry, spellings, width) {
  const { matrix, sides, columns, bySteps, changes = [] } = entry.pictures;
  const { size, nodes, order } = matrix;
  const cells = new Int8Array(bytesOf(matrix.cells).buffer);
  const stored = (row, column) => (cells[row * size + column] === UNMEASURED ? NaN : cells[row * size + column] / 100);
  const values = [(a, b) => stored(Math.min(a, b), Math.max(a, b)), (a, b) => stored(Math.max(a, b), Math.min(a, b))];
  const sizes = cells.filter((cell) => cell !== UNMEASURED).map(Math.abs).sort();
  const limit = Math.max(Math.ceil(sizes[Math.floor(0.995 * sizes.length)] / 10) / 10, 0.5);
  const members = (cell) => order.slice(Math.floor((cell * nodes) / size), Math.floor(((cell + 1) * nodes) / size));
  const named = changes.flatMap((change) => change.nodes);
  const spellingsOf = (cell) => spellings[named.find((name) => members(cell).includes(name)) ?? members(cell)[0]];
  const spoken = (value) => (Number.isNaN(value) ? "unknown" : value.toFixed(2));
  const reading = (a, b) => {
    const [left, right] = [a, b].map((cell) => members(cell).map((name) => spellings[name][0]).join(", "));
    if (a === b) return left;
    const figures = sides.map(([, start, stop], side) => `${spoken(values[side](a, b))} in ${rowsText(start, stop)}`);
    const told = changes.find((change) =>
      change.figures && change.nodes.length === 2 && [a, b].every((cell) => change.nodes.some((name) => members(cell).includes(name))));
    const why = told ? ` The figures above, ${told.figures}, are of the rows that were compared to find the change, and of the measure named there.` : "";
    return `${left} with ${right}: ${figures.join(", then ")}.${why}`;
  };
  const panel = (index, title, note, valueAt) => (inner) => {
    const pointed = readout("Point at a cell, touch it, or use the arrow keys.");
    const cellsPicture = matrixPicture(matrix, spellingsOf, cellsCanvas(size, valueAt, limit), inner, (a, b) => (pointed.textContent = reading(a, b)));
    return figure(title, note, fill(cellsPicture, { "data-key": `matrix-${index}` }, []), pointed);
  };
  const makers = sides.map(([title, start, stop], side) => panel(side, title, rowsText(start, stop), values[side]));
  if (sides.length > 1) makers.push(panel(2, "Difference", "", (a, b) => values[1](a, b) - values[0](a, b)));
  return html("div", { class: "together matrices" },
    html("h3", {}, `Correlations${bySteps ? " of steps" : ""} among ${nodes < columns ? `${whole(nodes)} of the` : "all"} ${whole(columns)} signals`),
    legend(html("span", {}, `−${limit}`, ramp(-1, 0, 1), `+${limit}`), matrix.marks.length > 0 && key(circle("chosen", 13, 7, 5), "named in the change"),
      key(box("unmeasured", 7, 1, 12, 12), "not measured")),
    panels(width, makers),
    hint("Signals that move together are side by side. Names are written where there is room.", size < nodes && " Each cell is the mean over a few neighbours."));
}
