// A changed link: its two ends against each other before and after, and their correlation over time.

function scatter(xs, ys, groups, ranges, width, name) {
  const ticks = [roundTicks(...ranges[0], 4), roundTicks(...ranges[1], 5)];
  const [left, right, top, bottom] = [axisRoom(ticks[1]), width - 8, 8, 176];
  const [x, y] = [scale(...ranges[0], left, right), scale(...ranges[1], bottom, top)];
  // Rows with the same two values share a dot, which grows with their share.
  const counted = new Map();
  for (const group of groups) {
    xs[group].forEach((value, i) => {
      const place = `${value} ${ys[group][i]}`;
      const dot = counted.get(place) ?? { at: [x(value), y(ys[group][i])], count: 0, kind: group === 2 ? "dot later" : "dot" };
      counted.set(place, { ...dot, count: dot.count + 1 });
    });
  }
  const total = groups.reduce((sum, group) => sum + xs[group].length, 0);
  const dots = [...counted.values()].reverse().map(({ at, count, kind }) => circle(kind, ...at, count > 1 ? Math.max(22 * Math.sqrt(count / total), 2.4) : 2.2));
  const room = Math.max(0, ...ticks[0].map((value) => textWidth(numberText(value)))) + 10;
  const every = Math.ceil(room / (x(ticks[0][1]) - x(ticks[0][0]) || room));
  const across = ticks[0].filter((value, i) => i % every === 0 && x(value) + room / 2 <= width && x(value) >= room / 2);
  return picture(width, bottom + 22, name,
    valueAxis(ticks[1], y, left, right),
    across.map((value) => [line("grid", x(value), top, x(value), bottom), label(numberText(value), x(value), bottom + 17, "middle")]),
    dots);
}

function scatterRange(series) {
  const values = series.flat();
  const [low, high] = extent(values);
  const margin = new Set(values).size <= 4 ? (high - low) / 4 : 0;
  return [low - margin, high + margin];
}

function traceChart(entry, { edges, trace }, width) {
  const [start, stop] = [edges[0], edges.at(-1)];
  const [left, right, top, bottom] = [48, width - 6, 18, 120];
  const [low, high] = extent([0, ...trace.bins.map(([, value]) => value), ...trace.levels]);
  const [x, y] = [scale(start, stop, left, right), scale(low, high, bottom, top)];
  return picture(
    width, bottom + 24, "The correlation, over time",
    valueAxis(roundTicks(low, high, 5), y, left, right),
    changeMarks(entry, x, start, top, bottom),
    trace.bins.map(([row, value]) => circle("dot", x(row), y(value), 2.5)),
    trace.levels.map((value, i) => value !== null && line("level", x(edges[i]), y(value), x(edges[i + 1]), y(value))),
    timeAxis(entry.pictures.labels, start, stop, x, bottom, width),
  );
}

// The rows that raised an alarm were picked for being extreme, so the later ones get a figure of their own.
function laterFigure(entry, { pair: { edges, trace }, nodes }) {
  const later = trace?.levels[2] ?? null;
  if (later === null || nodes.length < 2) return null;
  const event = entry.kind === "alarm" ? "the alarm" : "this was found";
  return `The figures above are of the rows until ${event}. In the ${whole(edges[3] - edges[2])} rows since, which played no part in it, the correlation was ${later.toFixed(2)}.`;
}

function pairFigures(entry, change, width) {
  const { titles, edges, dots, trace } = change.pair;
  const [xs, ys] = dots.map(unpacked);
  const ranges = [xs, ys].map(scatterRange);
  const side = (title, groups, start, stop) => (inner) =>
    figure(title, rowsText(start, stop), hint(`↑ ${titles[1]}`), scatter(xs, ys, groups, ranges, inner, `${titles[1]} against ${titles[0]}`),
      html("p", { class: "hint across" }, `${titles[0]} →`));
  const [[before], [after]] = entry.pictures.sides;
  const later = laterFigure(entry, change);
  return [
    html("div", { class: "together scatter" },
      html("h3", {}, `${titles[1]} against ${titles[0]}`),
      panels(width, [side(before, [0], edges[0], edges[1]), side(after, [1, 2], edges[1], edges[3])]),
      legend(key(circle("dot", 13, 7, 2.5), "a row; larger where rows coincide"), xs[2].length > 0 && key(circle("dot later", 13, 7, 2.5), "a row after it was found")),
      later && html("p", { class: "later-figure" }, later)),
    trace && figure("Their correlation", "over time", traceChart(entry, change.pair, width - FIGURE_EDGES),
      legend(key(circle("dot", 13, 7, 2.5), `about ${whole(trace.binRows)} rows`), key(line("level", 1, 7, 25, 7), "a whole stretch"), changeKeys(entry))),
  ];
}

function changesPart(entry, width) {
  const { changes } = entry.pictures;
  const pair = html("div", { class: "pair" });
  const choose = (change) => {
    entry.change = change;
    items.forEach((item, i) => changes[i].pair && item.setAttribute("aria-pressed", changes[i] === change));
    replace(pair, change?.pair && pairFigures(entry, change, width));
  };
  const items = changes.map((change, index) => {
    const onclick = () => {
      choose(change);
      pair.scrollIntoView({ block: "nearest" });
    };
    return change.pair
      ? html("button", { type: "button", class: "change", "data-key": `change-${index}`, onclick }, change.text)
      : html("p", { class: "change" }, change.text);
  });
  const list = (title, note, rival) => {
    const own = items.filter((_, i) => changes[i].rival === rival);
    return own.length > 0 && html("div", { class: "together" }, html("h3", {}, title), note, html("div", { class: "choices" }, own));
  };
  choose(entry.change ?? changes[0]);
  const canChoose = changes.some((change, index) => index && change.pair);
  return [
    (changes.length > 1 || entry.pictures.isWide) && list("What changed", canChoose && html("p", { class: "hint on-screen" }, "Choose a link to see its two ends."), false),
    list("Runners-up", hint("The data cannot rule these out."), true),
    pair,
  ];
}
