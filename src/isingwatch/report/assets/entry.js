// One alarm, change or regime.

function entryView(entry, spellings, width) {
  const { name, when, what, pictures } = entry;
  const detail = entry.detail.map(([text, lead, address]) =>
    html("p", {}, address ? html("a", { href: `#${address}` }, lead) : lead, text));
  const heading = html("h2", { tabindex: -1, "data-key": "heading" }, html("b", {}, when ? `${name}, ${when}` : name), `: ${what}`);
  const opening = html("div", { class: "together" }, heading, detail);
  if (!pictures) return [opening, hint("The rows of this one were not kept, or the page has no room for them, so it has no pictures.")];
  return [
    opening,
    pictures.signals && [signalsPart(entry, width), changesPart(entry, width)],
    pictures.network.names.length > 1 && networkPart(pictures, spellings, width),
    pictures.matrix && matrixPart(entry, spellings, width),
  ];
}
