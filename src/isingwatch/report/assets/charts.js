// The two charts over time: the evidence for the whole run, and one pair's agreement around an alarm.

function timeline(data, chosen, width, choose) {
  const [left, right, top, bottom] = [34, width - 10, 34, 180];
  const looks = data.evidence.flat();
  const threshold = Math.max(0, ...looks.map((look) => look[2])) || 1;
  // One huge jump must not flatten everything else.
  const highest = 1.08 * Math.min(Math.max(threshold, ...looks.map((look) => look[1])), 2 * threshold);
  const x = scale(data.start, data.stop, left, right);
  const at = (row) => x(Math.max(row, data.start));
  const y = (value) => scale(0, highest, bottom, top)(Math.min(value, highest));
  const path = (kind, run, column) =>
    svg("path", { class: kind, d: `M${run.map((look) => `${x(look[0])} ${y(look[column])}`).join("L")}h0` });
  const nearest = (event) => {
    const place = event.clientX - event.currentTarget.ownerSVGElement.getBoundingClientRect().left;
    const distances = data.alarms.map((alarm) => Math.abs(x(alarm.row) - place));
    choose(distances.indexOf(Math.min(...distances)));
  };
  const alarm = data.alarms[chosen];
  const crowded = data.alarms.length > width / 30;
  return svg(
    "svg",
    { width, height: bottom + 24, role: "img", "aria-label": "The evidence against its threshold, over time" },
    data.pauses.map(([start, stop]) =>
      svg("rect", { class: "pause", x: x(start), y: top, width: x(stop) - x(start), height: bottom - top })),
    valueAxis(roundTicks(0, highest, 4), y, left, right, whole),
    data.evidence.map((run) => [path("evidence", run, 1), path("threshold", run, 2)]),
    data.alarms.map((each) => [
      (!crowded || each === alarm) && [
        line("lag", at(each.changeRow), 20, x(each.row), 20),
        circle("start", at(each.changeRow), 20, 3.5),
        circle("flag", x(each.row), y(each.statistic), 2.5),
      ],
      flag(x(each.row), 20),
    ]),
    alarm && [
      box("interval", at(alarm.changeRow), top, x(alarm.row) - at(alarm.changeRow), bottom - top),
      line("lag", x(alarm.row), 24, x(alarm.row), bottom),
      label(`Alarm ${alarm.number}`, Math.min(Math.max(x(alarm.row), 40), width - 40), 10, "middle", "name marked"),
      fill(box("target", 0, 0, width, bottom), { onclick: nearest }, []),
    ],
    timeAxis(data.labels, data.start, data.stop, x, bottom, width),
  );
}

function timelineLegend(data) {
  return [
    key(line("evidence", 1, 7, 25, 7), "evidence (sampled)"),
    key(line("threshold", 1, 7, 25, 7), "threshold"),
    data.pauses.length > 0 && key(box("pause", 3, 0, 20, 14), "training"),
    data.alarms.length > 0 && [key(circle("start", 13, 7, 3.5), "estimated start"), key(flag(13, 7), "alarm")],
  ].flat().filter(Boolean);
}

function traceTitle({ nodes, trace }) {
  if (trace.of === "rate") return `How often ${nodes[0]} is up`;
  if (trace.of === "pair") return `How often ${nodes[0]} and ${nodes[1]} agree`;
  return `How often ${nodes[0]} follows its closest partners`;
}

function traceChart(alarm, trace, width) {
  const { start, stop, bins, labels } = alarm.pictures;
  const [left, right, top, bottom] = [46, width - 10, 18, 150];
  const values = [...trace.shares, ...trace.levels].filter((share) => share !== null);
  const [low, high] = [Math.max(Math.min(1, ...values) - 0.03, 0), Math.min(Math.max(0, ...values) + 0.03, 1)];
  const x = scale(start, stop, left, right);
  const at = (row) => x(Math.max(row, start));
  const y = scale(low, high, bottom, top);
  const edges = [start, alarm.changeRow, alarm.row + 1, stop];
  return svg(
    "svg",
    { width, height: bottom + 24, role: "img", "aria-label": "The share of rows, over time" },
    valueAxis(roundTicks(low, high, 6), y, left, right, percent),
    box("interval", at(alarm.interval[0]), top, at(alarm.interval[1]) - at(alarm.interval[0]), bottom - top),
    line("lag", x(alarm.row + 1), 10, x(alarm.row + 1), bottom),
    circle("start", at(alarm.changeRow), 9, 3.5),
    flag(x(alarm.row + 1), 9),
    trace.shares.map((share, i) => share !== null && circle("dot", x(bins[i]), y(share), 2.5)),
    trace.levels.map((share, i) => share !== null && line("level", at(edges[i]), y(share), at(edges[i + 1]), y(share))),
    timeAxis(labels, start, stop, x, bottom, width),
  );
}

function traceFigure(alarm, change, width) {
  if (!change?.trace) return [];
  const stretches = ["before", "from the start to the alarm", "afterwards"];
  const levels = change.trace.levels.map((share, i) => share !== null && `${Math.round(100 * share)}% ${stretches[i]}`);
  return [
    html("h3", {}, traceTitle(change)),
    html("p", {}, `${levels.filter(Boolean).join(", ") || "It was not read"}.`),
    traceChart(alarm, change.trace, width),
    html(
      "p",
      { class: "legend" },
      key(circle("dot", 13, 7, 2.5), `about ${whole(alarm.pictures.binRows)} rows`),
      key(line("level", 1, 7, 25, 7), "mean"),
      key([box("interval", 3, 0, 20, 14), circle("start", 13, 7, 3.5)], "estimated start, and its range"),
      key(flag(13, 7), "alarm"),
    ),
  ];
}
