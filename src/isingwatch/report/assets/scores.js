// The rows' score over time, above a heat map of the columns' shares. Choosing a stretch ranks the columns in it.

const [HEAT_ROWS, HEAT_ROW_HEIGHT, COLUMNS_SPOKEN] = [10, 15, 5];

function sharesOf({ shares, names, highest }) {
  const cells = Array.from(bytesOf(shares), (cell) => highest * (cell / 255) ** 2);
  const points = cells.length / names.length;
  return names.map((spellings, column) => ({ spellings, shares: cells.slice(column * points, (column + 1) * points) }));
}

// Over the whole run, sums would hide a column's one brief fault.
function rankedColumns(columns, stretch) {
  const weigh = (shares) => (stretch ? shares.slice(stretch[0], stretch[1] + 1).reduce((a, b) => a + b) : Math.max(...shares));
  return columns.map((column) => ({ ...column, weight: weigh(column.shares) })).sort((a, b) => b.weight - a.weight);
}

// Where points share a pixel, it shows their highest.
function heatCanvas(columns, highest, edges, width) {
  const canvas = html("canvas", { width, height: columns.length * HEAT_ROW_HEIGHT });
  const pen = canvas.getContext("2d");
  columns.forEach(({ shares }, row) => {
    const pixels = new Float32Array(width);
    shares.forEach((share, i) => {
      for (let pixel = Math.floor(edges[i]); pixel < edges[i + 1]; pixel++) pixels[pixel] = Math.max(pixels[pixel], share);
    });
    pixels.forEach((share, pixel) => {
      pen.fillStyle = `rgb(${shade(-share / highest)})`;
      pen.fillRect(pixel, row * HEAT_ROW_HEIGHT, 1, HEAT_ROW_HEIGHT - 1);
    });
  });
  return canvas;
}

function stretchWords(lane, start, stop) {
  const time = lane.labels.findLast(([row]) => row <= start)?.[1];
  return rowsText(start, stop) + (time === undefined ? "" : `, from about ${isDate(time) ? time.replace(/T(\d\d:\d\d)(:00(?!\.))?/, " $1") : time}`);
}

function scoresPart(lane, left, width) {
  const { step, highest, names, columns: count } = lane.scores;
  const [[total], columns] = [unpacked(lane.scores.total), sharesOf(lane.scores)];
  const [right, top, middle] = [width - 10, 8, 118];
  const heatHeight = Math.min(columns.length, HEAT_ROWS) * HEAT_ROW_HEIGHT;
  const bottom = middle + 10 + heatHeight;
  const rowOf = (point) => Math.min(lane.start + point * step, lane.stop);
  const x = (row) => scale(lane.start, lane.stop, left, right)(Math.max(row, lane.start));
  const edges = Array.from({ length: total.length + 1 }, (_, point) => x(rowOf(point)));
  const places = total.map((_, point) => (edges[point] + edges[point + 1]) / 2);
  const peak = Math.max(1, ...total.filter(Number.isFinite));
  const y = scale(0, peak, middle, top);
  const [heat, pointed, ranking] = [svg("g", { class: "heat" }), readout(""), html("p", { class: "ranking", "aria-live": "polite" })];

  const choose = (stretch) => {
    lane.stretch = stretch;
    const ranked = rankedColumns(columns, stretch);
    const shown = ranked.slice(0, HEAT_ROWS);
    const canvas = heatCanvas(shown, highest, edges.map((edge) => edge - left), Math.ceil(right - left));
    replace(heat,
      svg("foreignObject", { x: left, y: middle + 10, width: right - left, height: heatHeight }, canvas),
      shown.map(({ spellings }, row) => nameLabel(spellings, left - 8, left - 6, middle + 21 + row * HEAT_ROW_HEIGHT, "end")),
      stretch && box("stretch", edges[stretch[0]], top, edges[stretch[1] + 1] - edges[stretch[0]], bottom - top));
    if (!stretch) return replace(ranking, html("span", { class: "hint on-screen" }, "Drag across a stretch, or hold Shift with the arrow keys, to rank the signals in it."));
    const sum = ranked.reduce((a, { weight }) => a + weight, 0);
    const leaders = ranked.slice(0, COLUMNS_SPOKEN).filter(({ weight }) => weight > 0);
    return replace(ranking,
      `In ${stretchWords(lane, rowOf(stretch[0]), rowOf(stretch[1] + 1))}: `,
      leaders.map(({ spellings, weight }, place) => [place > 0 && ", ", html("b", {}, spellings[0]), ` ${Math.round((100 * weight) / sum)}%`]),
      leaders.length ? ". " : "nothing was scored. ",
      html("button", { type: "button", class: "on-screen", onclick: () => choose(null) }, "Clear"));
  };
  const go = (point, anchor) => {
    const score = Number.isNaN(total[point]) ? "No score" : `Score ${total[point].toFixed(1)}`;
    pointed.textContent = `${score} in ${stretchWords(lane, rowOf(point), rowOf(point + 1))}.`;
    if (anchor !== null) choose([Math.min(point, anchor), Math.max(point, anchor)]);
  };
  choose(lane.stretch ?? null);
  const drawn = picture(width, bottom + 24, "The score and each signal's share, over time: the arrow keys move along it",
    valueAxis(roundTicks(0, peak, 4), y, left, right), curve("observed", total, (point) => places[point], y), bands(lane, x, top, middle), heat,
    timeAxis(lane.labels, lane.start, lane.stop, x, bottom, width));
  const among = names.length < count ? ` Only the ${names.length} that lead in some stretch, of ${whole(count)}, are ranked.` : "";
  return html("div", { class: "together scores" },
    html("h3", {}, "The rows' score"),
    hint(`How unlike their past the rows are${step > 1 ? `: the highest of each ${whole(step)}` : ""}. Below it are the signals with the largest shares.${among}`),
    fill(pointable(drawn, places, nearest(total.map((score) => score || 0), peak), go), { "data-key": "scores" }, []),
    legend(html("span", {}, "share: 0", ramp(0, -1), highest.toFixed(1)), pointed), ranking);
}
