// What each named signal did around the change, beside what was expected of it.

const BAND_SPREADS = 2;

// With no more digits than the page holds: `unit` is the smallest step of a packed number.
function figureText(value, unit) {
  const decimals = Math.floor(-Math.log10(2 * unit || Math.abs(value) / 1e6 || 1));
  return numberText(decimals < 0 ? Math.round(value / 10 ** -decimals) * 10 ** -decimals : +value.toFixed(Math.min(decimals, 100)) || 0);
}

function pointWords({ window: [start], times }, signal, row, value, expected) {
  const first = row - (signal.step - 1) / 2;
  const time = times && unabridged(times.slice(0, first - start + 1)).at(-1);
  const rows = rowsText(first, first + signal.step);
  const absence = signal.excluded.some(([from, to]) => from <= row && row < to) ? "excluded" : "no value";
  const figures = [Number.isNaN(value) ? absence : figureText(value, signal.values.unit)];
  if (!Number.isNaN(expected)) figures.push(`expected ${figureText(expected, signal.values.unit)}`);
  return `${time ? `${time} (${rows})` : rows}: ${figures.join(", ")}`;
}

function signalChart(entry, signal, width, pointed) {
  const { window: [start, stop], labels } = entry.pictures;
  const [values, expected] = unpacked(signal.values);
  const departures = values.map((value, i) => value - expected[i]);
  const reach = BAND_SPREADS * signal.spread;
  const ranges = [extent([...values, ...expected]), extent([...departures, reach, -reach])];
  const ticks = [roundTicks(...ranges[0], 5), signal.basis ? roundTicks(...ranges[1], 4) : []];
  const [left, right, top, middle] = [Math.max(axisRoom(ticks.flat()), 48), width - 6, 18, 122];
  const bottom = signal.basis ? middle + 78 : middle;
  const x = scale(start, stop, left, right);
  const [upper, lower] = [scale(...ranges[0], middle, top), scale(...ranges[1], bottom, middle + 18)];
  const rows = (signal.kept ? unpacked(signal.kept)[0].map(Math.round) : values.map((_, i) => i)).map((i) => signal.first + i * signal.step);
  const places = rows.map(x);
  const over = (kind, series, y) => curve(kind, series, (i) => places[i], y);
  const drawn = picture(
    width, bottom + 24, `${signal.title}, over time: the arrow keys move along it`,
    signal.excluded.map(([from, to]) => box("excluded", x(from), top, x(to) - x(from), bottom - top)),
    valueAxis(ticks[0], upper, left, right),
    signal.basis && [
      valueAxis(ticks[1], lower, left, right),
      reach > 0 && box("usual", left, lower(reach), right - left, lower(-reach) - lower(reach)),
      line("expected", left, lower(0), right, lower(0)),
      over("expected", expected, upper),
      over("departure", departures, lower),
      signal.levels.map(([from, to, mean]) => line("level", x(from), lower(mean), x(to), lower(mean))),
      label("observed less expected", left + 2, middle + 14, "start"),
    ],
    over("observed", values, upper),
    changeMarks(entry, x, start, top, bottom),
    timeAxis(labels, start, stop, x, bottom, width),
  );
  const go = (i) => (pointed.textContent = pointWords(entry.pictures, signal, rows[i], values[i], expected[i]));
  return pointable(drawn, places, nearest(rows, entry.rows[1]), go);
}

function signalFigure(entry, signal, width) {
  const note = [signal.shown && `(${signal.shown})`, signal.basis && `against ${signal.basis}`].filter(Boolean).join(" ");
  const pointed = readout("Point at the chart, touch it, or use the arrow keys.");
  const chart = fill(signalChart(entry, signal, width - FIGURE_EDGES, pointed), { "data-key": `chart-${entry.pictures.signals.indexOf(signal)}` }, []);
  return fill(figure(signal.title, note, chart, legend(pointed)), { class: "signal" }, []);
}

function signalsPart(entry, width) {
  const { signals, unplotted } = entry.pictures;
  if (!signals.length) return null;
  const charts = html("div", { class: "signals" });
  const keys = () => legend(
    key(line("observed", 1, 7, 25, 7), "observed"),
    signals.some((each) => each.basis) && [
      key(line("expected", 1, 7, 25, 7), "expected"),
      key(box("usual", 3, 0, 20, 14), `within ${BAND_SPREADS} usual spreads`),
      key(line("level", 1, 7, 25, 7), "mean"),
    ],
    signals.some((each) => each.excluded.length) && key(box("excluded", 3, 0, 20, 14), "excluded"),
    changeKeys(entry),
  );
  const show = () => {
    const figures = signals.filter((signal) => signal.open).map((signal) => signalFigure(entry, signal, width));
    figures[0]?.append(keys());
    charts.replaceChildren(...figures);
  };
  const toggle = (signal, index) => {
    const onclick = (event) => {
      signal.open = !signal.open;
      event.currentTarget.setAttribute("aria-pressed", signal.open);
      show();
    };
    return html("button", { type: "button", "data-key": `signal-${index}`, "aria-pressed": signal.open, onclick },
      signal.rank && html("b", {}, `${signal.rank}. `), signal.name);
  };
  const chips = [
    ...signals.map((signal, index) => [signal.rank ?? Infinity, toggle(signal, index)]),
    ...unplotted.map(({ rank, name }) => [rank, html("span", { class: "change" }, html("b", {}, `${rank}. `), name)]),
  ].sort(([a], [b]) => a - b || 0);
  show();
  return [
    html("div", { class: "together" },
      html("h3", {}, { resolution: "The signals that had changed", difference: "The signals" }[entry.kind] ?? "Suspects, the most to blame first"),
      html("p", { class: "suspects" }, chips.map(([, chip]) => chip)),
      html("p", { class: "hint on-screen" }, "Choose a signal to show or hide what it did.")),
    charts,
  ];
}
