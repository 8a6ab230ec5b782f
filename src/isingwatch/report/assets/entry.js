// One alarm, change or regime. On paper, where they all appear, each is brief.

const MOST_SIGNALS_ON_PAPER = 2;

function heading({ name, when, what }) {
  return [html("b", {}, when ? `${name}, ${when}` : name), `: ${what}`];
}

function entryView(entry, spellings, width, isBrief) {
  const { pictures } = entry;
  const detail = entry.detail.map(([text, lead, address]) =>
    html("p", {}, address ? html("a", { href: `#${address}` }, lead) : lead, text));
  const opening = html("div", { class: "together" }, html("h2", { tabindex: -1, "data-key": "heading" }, heading(entry)), detail);
  if (isBrief && entry.kind === "resolution") return opening;
  if (!pictures) return [opening, hint("To keep the page small, this entry has no pictures.")];
  const { signals, changes, network, matrix } = pictures;
  const isOpen = (signal) => signal.open && (!isBrief || signals.filter((each) => each.open).indexOf(signal) < MOST_SIGNALS_ON_PAPER);
  // Where only a level or a spread moved, the links have nothing to show.
  const isOfLinks = !changes?.length || changes[0].pair?.trace;
  return [
    opening,
    signals && [signalsPart(entry, width, isOpen), changesPart(entry, width, isBrief)],
    network.names.length > 1 && (!isBrief || isOfLinks) && networkPart(pictures, spellings, width),
    matrix && (!isBrief || pictures.isWide) && matrixPart(entry, spellings, width, isBrief),
  ];
}
