// The network around a change, before and after, as a ring.

const ABSENT = 0.05;

const isDrawn = (link, side) => link.role === "rival" || (link.absent !== side && Math.abs(link[side]) >= ABSENT);

function ring(network, spellings, side, width) {
  const { places, marked, links } = network;
  const names = network.names.map((name) => spellings[name][0]);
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
    const tip = link.ends.map((end) => names[end]).join(" and ");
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
      nameLabel(spellings[network.names[i]], room, x + (onLeft ? -10 : 10), y + 4, onLeft ? "end" : "start", isMarked),
    );
  });
  return picture(width, height, "The network", drawn, nodes);
}

function networkLegend({ network, indirect }) {
  const sample = (kind, thickness) => svg("path", { class: `link ${kind}`, d: "M2 7H24", "stroke-width": thickness });
  const has = (test) => network.links.some(test);
  return legend(
    network.marked.length > 0 && key(box("node marked", 7, 1, 12, 12), "named in the change"),
    has((link) => link.role === "changed") && key(sample("changed", 4), indirect ? "the pair that was read" : "changed link"),
    has((link) => link.role === "context") && key(sample("context", 2), network.marked.length ? "other link" : "link"),
    has((link) => link.role === "rival") && key(sample("rival", 2), "runner-up"),
    has((link) => link.role !== "rival" && ["before", "after"].some((side) => isDrawn(link, side) && link[side] < 0)) &&
      key(sample("context negative", 2), "negative correlation"),
  );
}

function networkPart(pictures, spellings, width) {
  const { network, sides, columns, bySteps } = pictures;
  const side = ([title, start, stop], index) => (inner) =>
    figure(title, !network.modelled && rowsText(start, stop), ring(network, spellings, index ? "after" : "before", inner));
  const others = network.modelled
    ? sides.length > 1 ? "Grey links are the model's." : "Only direct links are drawn: those that other signals do not explain."
    : `Grey links are only the strongest correlations${bySteps ? " of the signals' steps" : ""}, enough to join each group.`;
  return html("div", { class: "together network" },
    html("h3", {}, network.names.length < columns ? `The network: ${network.names.length} of ${whole(columns)} signals` : "The network"),
    panels(width, sides.map(side)),
    networkLegend(pictures),
    hint(`Thicker is stronger. ${others}`));
}
