// The whole run over time: one unit's evidence and incidents, a fleet's units, or a table's regimes.

const BAND_WORDS = { training: "training", blind: "not watched", silent: "some signals have no values", excluded: "excluded", partial: "some signals are excluded" };
const isThin = (kind) => ["silent", "partial"].includes(kind);
const MOST_TIERS = 4;
const LANES_IN_A_PICTURE = 20;
const LANE_HEIGHT = 20;
const NEAR = 12;

function bands(lane, x, top, bottom) {
  return Object.entries(lane.bands).map(([kind, stretches]) => {
    const upper = isThin(kind) ? bottom - 5 : top;
    return stretches.map(([start, stop]) => box(kind, x(start), upper, x(stop) - x(start), bottom - upper));
  });
}

// A click goes to the nearest mark, so that a finger need not hit it. With `otherwise`, only to one that is near.
function target(listings, x, top, width, height, otherwise) {
  const onclick = (event) => {
    const frame = event.currentTarget.getBoundingClientRect();
    const place = ((event.clientX - frame.left) / frame.width) * width;
    const distance = ({ state, rows: [start, stop] }) =>
      Math.max(x(start) - place, place - x(stop), 0) + (state === "regime" ? NEAR : 0);
    const [best] = [...listings].sort((a, b) => distance(a) - distance(b));
    location.hash = !best || (otherwise && distance(best) > NEAR) ? otherwise : best.address;
  };
  return fill(box("target", 0, top, width, height), { onclick }, []);
}

// How each state ends its bar.
const ENDINGS = {
  open: [(x, y) => svg("path", { class: "ongoing", d: `M${x} ${y - 7}l9 7l-9 7z` }), "still open"],
  ended: [tick, "until its estimated end"],
  adopted: [(x, y) => box("adoption", x - 1, y - 6, 3, 12), "until adopted as the new normal"],
};

function fault(state, severity, start, stop, alarms, y) {
  return svg("g", { class: `incident ${state} ${severity}` },
    // A brief fault may be found only after its end.
    state !== "withdrawn" && [line("watched", stop, y, Math.max(stop, ...alarms), y), box("fault", start, y - 3, stop - start, 6), ENDINGS[state]?.[0](stop, y)],
    alarms.map((alarm) => flag(alarm, y)));
}

// Each runs from its estimated start to its end. Those that overlap are stacked, and the worst are drawn on top.
function faults(listings, x, yOf, tiers) {
  const free = [];
  const drawn = new Map([...listings].sort((a, b) => a.rows[0] - b.rows[0]).map((listing) => {
    const [start, stop] = listing.rows.map(x);
    const alarms = listing.entries.filter(({ kind }) => kind === "alarm").map(({ rows }) => x(rows[1]));
    const open = free.findIndex((from) => from < start - 5);
    const tier = open >= 0 ? open : free.length < tiers ? free.length : free.indexOf(Math.min(...free));
    free[tier] = Math.max(stop, ...alarms) + 5;
    return [listing, fault(listing.state, listing.severity, start, stop, alarms, yOf(tier))];
  }));
  return listings.map((listing) => drawn.get(listing)).reverse();
}

function faultKeys(listings) {
  const has = (field, value) => listings.some((listing) => listing[field] === value);
  return [
    ["critical", "warning"].map((severity) => has("severity", severity) && key(svg("g", { class: severity }, flag(13, 7)), `${severity} alarm`)),
    has("state", "withdrawn") && key(fault("withdrawn", "", 0, 0, [13], 7), "withdrawn"),
    Object.entries(ENDINGS).map(([state, [, words]]) => has("state", state) && key(fault(state, "", 0, 16, [], 7), words)),
  ];
}

function evidenceTimeline(lane, listings, chosen, left, width) {
  const tiers = clamp(listings.length, 1, MOST_TIERS);
  const top = 20 + 14 * tiers;
  const [right, bottom] = [width - 10, top + 90];
  const looks = lane.evidence.flat();
  const threshold = Math.max(0, ...looks.map((look) => look[2])) || 1;
  // One huge jump must not flatten everything else.
  const highest = 1.08 * Math.min(Math.max(threshold, ...looks.map((look) => look[1])), 2 * threshold);
  const x = (row) => scale(lane.start, lane.stop, left, right)(Math.max(row, lane.start));
  const y = (value) => scale(0, highest, bottom, top)(Math.min(value, highest));
  const path = (kind, run, column) =>
    svg("path", { class: kind, d: `M${run.map((look) => `${x(look[0])} ${y(look[column])}`).join("L")}h0` });
  const caption = chosen && chosen.name.split(" in unit ")[0];
  const half = chosen && textWidth(caption, 700) / 2 + 6;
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
    faults(listings, x, (tier) => top - 10 - 14 * tier, tiers),
    listings.length > 0 && target(listings, x, 0, width, bottom),
    timeAxis(lane.labels, lane.start, lane.stop, x, bottom, width),
  );
}

function regimeTimeline(lane, listings, chosen, width) {
  const entries = listings.flatMap((listing) => listing.entries);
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
    listings.length > 0 && target(listings, x, 0, width, bottom), timeAxis(lane.labels, lane.start, lane.stop, x, bottom, width));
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

function fleetTimeline(lanes, listings, chosenLane, width) {
  const { placeOf, labelsOf } = fleetClock(lanes);
  const start = Math.min(...lanes.map((lane) => placeOf(lane, lane.start)));
  const stop = Math.max(...lanes.map((lane) => placeOf(lane, lane.stop)));
  const left = Math.min(Math.max(...lanes.map((lane) => textWidth(lane.spellings[0], 700))) + 12, 0.3 * width);
  const across = scale(start, stop, left, width - 10);
  const row = (lane, place) => {
    const [top, middle] = [place * LANE_HEIGHT, (place + 0.5) * LANE_HEIGHT];
    const x = (at) => across(placeOf(lane, Math.max(at, lane.start)));
    const own = listings.filter((listing) => lanes[listing.lane] === lane);
    return svg("g", { class: lane === chosenLane ? "lane current" : "lane" }, svg("title", {}, lane.unit),
      nameLabel(lane.spellings, left - 10, left - 8, middle + 4, "end", lane === chosenLane),
      line("watched", x(lane.start), middle, x(lane.stop), middle),
      bands(lane, x, top + 3, top + LANE_HEIGHT - 3),
      lane.is_silent && box("blind", x(lane.stop), top + 3, across(stop) - x(lane.stop), LANE_HEIGHT - 6),
      faults(own, x, () => middle, 1),
      target(own, x, top, width, LANE_HEIGHT, lane.address));
  };
  // Paper can break only between pictures.
  return Array.from({ length: Math.ceil(lanes.length / LANES_IN_A_PICTURE) }, (_, part) => {
    const own = lanes.slice(part * LANES_IN_A_PICTURE, (part + 1) * LANES_IN_A_PICTURE);
    const bottom = own.length * LANE_HEIGHT + 2;
    return picture(width, bottom + 24, "Each unit's incidents, over time", own.map(row), timeAxis(labelsOf(start, stop), start, stop, across, bottom, width));
  });
}

function timeline({ lanes, table }, lane, chosen, width) {
  const listingsOf = (wanted) => table.filter((listing) => lanes[listing.lane] === wanted);
  if (table.some(({ state }) => state === "regime")) {
    const unit = (each) =>
      html("div", { class: each === lane ? "together current" : "together" }, each.unit !== null && html("h3", {}, each.unit), regimeTimeline(each, listingsOf(each), chosen, width));
    return html("div", { class: "fleet" }, lanes.map(unit));
  }
  const own = listingsOf(lane);
  // The evidence and the score share an axis, so both leave room for the names in the heat map.
  const left = Math.round(clamp(Math.max(0, ...(lane.scores?.names ?? []).map(([name]) => textWidth(name))) + 10, 40, 0.27 * width));
  const hasBand = (kind) => lanes.some((each) => each.bands[kind].length || (kind === "blind" && each.is_silent));
  return [
    lane.unit !== null && [
      html("div", { class: "fleet" }, fleetTimeline(lanes, table, lane, width)),
      html("h3", { class: "unit" }, `Unit ${lane.unit}`, !own.length && ": no incident"),
    ],
    evidenceTimeline(lane, own, lanes[chosen?.lane] === lane && chosen, left, width),
    legend(
      key(line("evidence", 1, 7, 25, 7), "evidence (sampled, up to twice the threshold)"),
      key(line("threshold", 1, 7, 25, 7), "threshold"),
      Object.entries(BAND_WORDS).map(([kind, words]) =>
        hasBand(kind) && key(box(kind, 3, isThin(kind) ? 5 : 0, 20, isThin(kind) ? 5 : 14), words)),
      faultKeys(table),
    ),
    lane.scores && scoresPart(lane, left, width),
  ];
}
