// What each named signal did around the change, beside what was expected of it.

const BAND_SPREADS = 2;

// Indices, in the runs that no missing value breaks.
function unbrokenRuns(values) {
  const present = values.flatMap((value, i) => (Number.isNaN(value) ? [] : [i]));
  // A signal that is read only in every few rows is still one line.
  const usual = present.slice(1).map((i, before) => i - present[before]).sort((a, b) => a - b)[present.length >> 1] ?? 1;
  const runs = [];
  present.forEach((i, place) => (place && i - present[place - 1] <= usual ? runs.at(-1).push(i) : runs.push([i])));
  return runs;
}

function signalChart(entry, signal, width) {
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
  const point = (i, y) => `${x(signal.first + i * signal.step).toFixed(1)} ${y.toFixed(1)}`;
  const curve = (kind, series, y) =>
    svg("path", { class: kind, d: unbrokenRuns(series).map((run) => `M${run.map((i) => point(i, y(series[i]))).join("L")}h0`).join("") });
  return picture(
    width, bottom + 24, `${signal.title}, over time`,
    valueAxis(ticks[0], upper, left, right),
    signal.basis && [
      valueAxis(ticks[1], lower, left, right),
      reach > 0 && box("usual", left, lower(reach), right - left, lower(-reach) - lower(reach)),
      line("expected", left, lower(0), right, lower(0)),
      curve("expected", expected, upper),
      curve("departure", departures, lower),
      signal.levels.map(([from, to, mean]) => line("level", x(from), lower(mean), x(to), lower(mean))),
      label("observed less expected", left + 2, middle + 14, "start"),
    ],
    curve("observed", values, upper),
    changeMarks(entry, x, start, top, bottom),
    timeAxis(labels, start, stop, x, bottom, width),
  );
}

function signalFigure(entry, signal, width) {
  const note = [signal.shown && `(${signal.shown})`, signal.basis && `against ${signal.basis}`].filter(Boolean).join(" ");
  return fill(figure(signal.title, note, signalChart(entry, signal, width - FIGURE_EDGES)), { class: "signal" }, []);
}

function signalsPart(entry, width, isOpen) {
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
    changeKeys(entry),
  );
  const show = () => {
    const figures = signals.filter(isOpen).map((signal) => signalFigure(entry, signal, width));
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
