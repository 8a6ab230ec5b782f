// The whole run over time: one unit's evidence and faults, a fleet's units, or a table's regimes.

const BAND_WORDS = { training: "training", blind: "not watched", silent: "some signals have no values" };
const MOST_TIERS = 4;
const LANES_IN_A_PICTURE = 20;
const LANE_HEIGHT = 20;

function bands(lane, x, top, bottom) {
  return Object.entries(lane.bands).map(([kind, stretches]) => {
    const upper = kind === "silent" ? bottom - 5 : top;
    return stretches.map(([start, stop]) => box(kind, x(start), upper, x(stop) - x(start), bottom - upper));
  });
}

// A click goes to the nearest entry, so that a finger need not hit a small mark.
function target(entries, x, top, width, height, otherwise) {
  const onclick = (event) => {
    const frame = event.currentTarget.getBoundingClientRect();
    const place = ((event.clientX - frame.left) / frame.width) * width;
    const distance = ({ kind, rows: [start, stop] }) =>
      kind === "regime" ? (x(start) <= place && place <= x(stop) ? 12 : Infinity) : Math.abs(x(kind === "change" ? start : stop) - place);
    const nearest = entries.reduce((best, each) => (distance(each) < distance(best) ? each : best), entries[0]);
    location.hash = nearest?.address ?? otherwise;
  };
  return fill(box("target", 0, top, width, height), { onclick }, []);
}

// Each fault runs from its alarm to its end. Those that overlap are stacked.
function faults(entries, x, yOf, tiers, showsStart) {
  const free = [];
  return entries.filter(({ kind }) => kind === "alarm").map((entry) => {
    const [start, alarm] = entry.rows.map(x);
    const end = entry.ended === null ? alarm : x(entry.ended);
    const open = free.findIndex((from) => from < (showsStart(entry) ? start : alarm) - 5);
    const tier = open >= 0 ? open : free.length < tiers ? free.length : free.indexOf(Math.min(...free));
    const y = yOf(tier);
    free[tier] = end + 5;
    return [
      entry.ended !== null && [box("fault", alarm, y - 3, end - alarm, 6), tick(end, y)],
      showsStart(entry) && [line("lag", start, y, alarm, y), circle("start", start, y, 3.5)],
      flag(alarm, y),
    ];
  });
}

function evidenceTimeline(lane, entries, chosen, width) {
  const alarms = entries.filter(({ kind }) => kind === "alarm").length;
  const tiers = clamp(alarms, 1, MOST_TIERS);
  const top = 20 + 14 * tiers;
  const [left, right, bottom] = [34, width - 10, top + 140];
  const looks = lane.evidence.flat();
  const threshold = Math.max(0, ...looks.map((look) => look[2])) || 1;
  // One huge jump must not flatten everything else.
  const highest = 1.08 * Math.min(Math.max(threshold, ...looks.map((look) => look[1])), 2 * threshold);
  const x = (row) => scale(lane.start, lane.stop, left, right)(Math.max(row, lane.start));
  const y = (value) => scale(0, highest, bottom, top)(Math.min(value, highest));
  const path = (kind, run, column) =>
    svg("path", { class: kind, d: `M${run.map((look) => `${x(look[0])} ${y(look[column])}`).join("L")}h0` });
  const caption = chosen && chosen.name.split(" in ")[0];
  const half = chosen && textWidth(caption, 700) / 2;
  return picture(
    width, bottom + 24, "The evidence against its threshold, over time",
    valueAxis(roundTicks(0, highest, 4), y, left, right),
    lane.evidence.map((run) => [path("evidence", run, 1), path("threshold", run, 2)]),
    bands(lane, x, top, bottom),
    chosen && [
      box("interval", x(chosen.rows[0]), top, x(chosen.rows[1]) - x(chosen.rows[0]), bottom - top),
      line("lag", x(chosen.rows[1]), 14, x(chosen.rows[1]), bottom),
      label(caption, clamp(x(chosen.rows[1]), half, width - half), 11, "middle", "name marked"),
    ],
    faults(entries, x, (tier) => top - 10 - 14 * tier, tiers, (each) => alarms <= width / 30 || each === chosen),
    entries.length > 0 && target(entries, x, 0, width, bottom),
    timeAxis(lane.labels, lane.start, lane.stop, x, bottom, width),
  );
}

function regimeTimeline(lane, entries, chosen, width) {
  const [top, bottom] = [22, 66];
  const x = scale(lane.start, lane.stop, 10, width - 10);
  const regimes = entries.filter(({ kind }) => kind === "regime").map((entry, index) => {
    const [from, to] = entry.rows.map(x);
    const text = [`Regime ${index + 1}`, `${index + 1}`].find((each) => textWidth(each, 700) + 6 < to - from);
    return [
      box(`regime ${index % 2 ? "even" : "odd"}`, from, top, to - from, bottom - top),
      entry === chosen && box("chosen", from, top, to - from, bottom - top),
      text && label(text, (from + to) / 2, (top + bottom) / 2 + 4, "middle", entry === chosen ? "name marked" : "name"),
    ];
  });
  const changes = entries.filter(({ kind }) => kind === "change").map((entry) => {
    const at = x(entry.rows[0]);
    return [line("lag", at, 12, at, bottom), flag(at, 12), entry === chosen && circle("chosen", at, 11, 10)];
  });
  return picture(width, bottom + 24, "The regimes, over time", regimes, changes,
    entries.length > 0 && target(entries, x, 0, width, bottom), timeAxis(lane.labels, lane.start, lane.stop, x, bottom, width));
}

// Units are laid on one clock if they all have times, and otherwise on their own rows.
function fleetClock(lanes) {
  const labels = lanes.flatMap((lane) => lane.labels);
  const dated = labels.every(([, time]) => isDate(time));
  if (lanes.some((lane) => !lane.labels.length) || !(dated || labels.every(([, time]) => typeof time === "number"))) {
    return { placeOf: (lane, row) => row, labelsOf: () => [] };
  }
  const moment = dated ? clock : (time) => time;
  const placeOf = ({ labels: own }, row) => {
    const next = own.findIndex(([labelled]) => labelled > row);
    const index = clamp(next < 0 ? own.length : next, 1, own.length - 1);
    const [[from, early], [to, late]] = [own[Math.max(index - 1, 0)], own[index]];
    return scale(from, to, moment(early), moment(late))(row);
  };
  const labelsOf = (start, stop) => {
    if (!dated) return roundTicks(start, stop, 8).map((time) => [time, time]);
    const moments = Array.from({ length: 200 }, (_, i) => scale(0, 200, start, stop)(i));
    return moments.map((each) => [each, new Date(each).toISOString().slice(0, 19)]);
  };
  return { placeOf, labelsOf };
}

function fleetTimeline(lanes, entries, chosenLane, width) {
  const { placeOf, labelsOf } = fleetClock(lanes);
  const start = Math.min(...lanes.map((lane) => placeOf(lane, lane.start)));
  const stop = Math.max(...lanes.map((lane) => placeOf(lane, lane.stop)));
  const left = Math.min(Math.max(...lanes.map((lane) => textWidth(lane.spellings[0], 700))) + 12, 0.3 * width);
  const across = scale(start, stop, left, width - 10);
  const row = (lane, place) => {
    const [top, middle] = [place * LANE_HEIGHT, (place + 0.5) * LANE_HEIGHT];
    const x = (at) => across(placeOf(lane, Math.max(at, lane.start)));
    const own = entries.filter((entry) => lanes[entry.lane] === lane);
    return svg("g", { class: lane === chosenLane ? "lane current" : "lane" }, svg("title", {}, lane.unit),
      nameLabel(lane.spellings, left - 10, left - 8, middle + 4, "end", lane === chosenLane),
      line("watched", x(lane.start), middle, x(lane.stop), middle),
      bands(lane, x, top + 3, top + LANE_HEIGHT - 3),
      faults(own, x, () => middle, 1, () => false),
      target(own, x, top, width, LANE_HEIGHT, lane.address));
  };
  // Paper can break only between pictures.
  return Array.from({ length: Math.ceil(lanes.length / LANES_IN_A_PICTURE) }, (_, part) => {
    const own = lanes.slice(part * LANES_IN_A_PICTURE, (part + 1) * LANES_IN_A_PICTURE);
    const bottom = own.length * LANE_HEIGHT + 2;
    return picture(width, bottom + 24, "Each unit's faults, over time", own.map(row), timeAxis(labelsOf(start, stop), start, stop, across, bottom, width));
  });
}

function timeline({ lanes, entries }, lane, chosen, width) {
  const entriesOf = (wanted) => entries.filter((entry) => lanes[entry.lane] === wanted);
  if (entries.some(({ kind }) => kind === "regime")) {
    const unit = (each) =>
      html("div", { class: each === lane ? "together current" : "together" }, each.unit !== null && html("h3", {}, each.unit), regimeTimeline(each, entriesOf(each), chosen, width));
    return html("div", { class: "fleet" }, lanes.map(unit));
  }
  const own = entriesOf(lane);
  const has = (test) => entries.some(test);
  return [
    lane.unit !== null && [html("div", { class: "fleet" }, fleetTimeline(lanes, entries, lane, width)), html("h3", {}, lane.unit)],
    evidenceTimeline(lane, own, own.includes(chosen) && chosen, width),
    legend(
      key(line("evidence", 1, 7, 25, 7), "evidence (sampled)"),
      key(line("threshold", 1, 7, 25, 7), "threshold"),
      Object.entries(BAND_WORDS).map(([kind, words]) =>
        lanes.some((each) => each.bands[kind].length) && key(box(kind, 3, kind === "silent" ? 5 : 0, 20, kind === "silent" ? 5 : 14), words)),
      entries.length > 0 && [key(circle("start", 13, 7, 3.5), "estimated start"), key(flag(13, 7), "alarm")],
      has((entry) => entry.ended !== null) && key([box("fault", 0, 4, 19, 6), tick(19, 7)], "a fault, until it is back to normal"),
    ),
  ];
}
