// Puts the page together. The address says what is chosen, so that reload, Back and shared links all work.

const PAPER_WIDTH = 680;
const MOVES = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const state = { entry: null, lane: null, width: 0 };
const links = new Map(data.entries.map((entry) => [entry, html("a", { href: `#${entry.address}`, class: entry.kind }, heading(entry))]));
const listed = (entries = data.entries) => entries.filter((entry) => !links.get(entry).hidden);

function replace(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

// As little as possible from `wanted`. Only the box scrolls: the page must stay where the reader has it.
function scrollWithin(scroller, item, wanted) {
  const { top, height } = item.getBoundingClientRect();
  const offset = top - scroller.getBoundingClientRect().top + scroller.scrollTop;
  scroller.scrollTop = height ? clamp(wanted, offset + height - scroller.clientHeight, offset) : wanted;
}

function readAddress() {
  const address = location.hash.slice(1);
  const lane = data.lanes.find((each) => each.address === address);
  const find = (wanted) => data.entries.find((entry) => entry.address === wanted);
  state.entry = find(address) ?? (lane && state.entry) ?? find(data.first) ?? data.entries.at(-1);
  state.lane = lane ?? data.lanes[state.entry?.lane] ?? data.lanes[0];
  byId("absent").hidden = !address || Boolean(lane || find(address));
  return Boolean(find(address));
}

function markList() {
  const shown = listed();
  const stop = shown.includes(state.entry) ? state.entry : shown[0];
  for (const [entry, link] of links) fill(link, { "aria-current": entry === state.entry, tabindex: entry === stop ? 0 : -1 }, []);
  // A button that was really disabled would lose the focus.
  byId("earlier").setAttribute("aria-disabled", !neighbour(-1));
  byId("later").setAttribute("aria-disabled", !neighbour(1));
  scrollWithin(byId("list"), links.get(state.entry), byId("list").scrollTop);
}

function drawTimeline() {
  const view = byId("timeline");
  const scrolled = view.querySelector(".fleet")?.scrollTop ?? 0;
  replace(view, timeline(data, state.lane, state.entry, view.clientWidth));
  const fleet = view.querySelector(".fleet");
  if (fleet) scrollWithin(fleet, fleet.querySelector(".current"), scrolled);
}

function draw() {
  state.width = byId("main").clientWidth;
  if (state.lane) drawTimeline();
  if (!state.entry) return;
  const view = byId("entry");
  const focused = view.contains(document.activeElement) && (document.activeElement.dataset.key ?? "heading");
  replace(view, entryView(state.entry, data.names, view.clientWidth, false));
  if (focused) (view.querySelector(`[data-key="${focused}"]`) ?? view.querySelector("h2")).focus({ preventScroll: true });
  markList();
}

function bringIntoView() {
  const { top } = byId("chosen").getBoundingClientRect();
  if (top < 0 || top > 0.6 * innerHeight) byId("chosen").scrollIntoView();
}

function follow() {
  const isEntry = readAddress();
  draw();
  if (byId("list").contains(document.activeElement)) links.get(state.entry).focus({ preventScroll: true });
  if (isEntry) bringIntoView();
}

// So many places from the chosen entry, among those that pass the filter.
function neighbour(move) {
  const place = data.entries.indexOf(state.entry);
  const side = listed(move < 0 ? data.entries.slice(0, place).reverse() : data.entries.slice(place + 1));
  return side[Math.min(Math.abs(move), side.length) - 1];
}

// Stepping through the list leaves one place in the history, not one for each step.
function step(move) {
  const entry = neighbour(move);
  if (!entry) return;
  history[location.hash ? "replaceState" : "pushState"](null, "", `#${entry.address}`);
  follow();
}

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  for (const [entry, link] of links) {
    const text = `${link.textContent} ${entry.search}`.toLowerCase();
    link.hidden = !words.every((word) => text.includes(word));
  }
  const found = listed().length;
  byId("matches").textContent = found < links.size ? `${whole(found)} of ${whole(links.size)} match.` : "";
  markList();
}

function preparePaper() {
  if (byId("paper").hasChildNodes()) return;
  if (state.lane) replace(byId("paper-timeline"), timeline(data, state.lane, null, PAPER_WIDTH));
  replace(byId("paper"), data.entries.map((entry) => html("article", {}, entryView(entry, data.names, PAPER_WIDTH, true))));
}

byId("overview").hidden = !data.lanes.length;
byId("entries").hidden = !data.entries.length;
if (data.unlisted) byId("unlisted").append(`${whole(data.unlisted)} more are counted, but not listed or marked.`);
byId("list").append(...links.values());
byId("list").addEventListener("keydown", (event) => {
  if (!(event.key in MOVES) || event.altKey || event.metaKey) return;
  event.preventDefault();
  step(MOVES[event.key]);
});
byId("filter").addEventListener("input", filter);
byId("filter").addEventListener("keydown", (event) => {
  const link = ["ArrowDown", "Enter"].includes(event.key) && links.get(listed()[0]);
  if (!link) return;
  event.preventDefault();
  link.focus();
  link.click();
});
byId("earlier").addEventListener("click", () => step(-1));
byId("later").addEventListener("click", () => step(1));
// A link to what is already chosen changes no address.
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && bringIntoView());
addEventListener("hashchange", follow);
addEventListener("beforeprint", preparePaper);
addEventListener("afterprint", () => byId("paper").replaceChildren());
matchMedia("print").addEventListener("change", (event) => event.matches && preparePaper());
history.scrollRestoration = "manual";
follow();
// Drawing can bring a scroll bar, which narrows the page without any resize event.
new ResizeObserver(() => requestAnimationFrame(() => byId("main").clientWidth !== state.width && !matchMedia("print").matches && draw())).observe(byId("main"));
