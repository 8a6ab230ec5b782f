// Puts the page together. The address says what is chosen, so that reload, Back and shared links all work.

const PAPER_WIDTH = 680;

const data = JSON.parse(byId("data").textContent);
const entryAt = new Map(data.entries.map((entry) => [entry.address, entry]));
for (const listing of data.table) listing.entries = listing.addresses.map((address) => entryAt.get(address));
const state = { entry: null, lane: null, width: 0 };
const table = new Table(data.table, markSteps);

// As little as possible from `wanted`. Only the box scrolls: the page must stay where the reader has it.
function scrollWithin(scroller, item, wanted) {
  const { top, height } = item.getBoundingClientRect();
  const offset = top - scroller.getBoundingClientRect().top + scroller.scrollTop;
  scroller.scrollTop = height ? clamp(wanted, offset + height - scroller.clientHeight, offset) : wanted;
}

// Returns the part of the page that the address is about.
function readAddress() {
  const address = location.hash.slice(1);
  const lane = data.lanes.find((each) => each.address === address);
  state.entry = entryAt.get(lane ? data.table.find((listing) => data.lanes[listing.lane] === lane)?.address : address || data.first);
  state.lane = lane ?? data.lanes[state.entry?.lane] ?? data.lanes[0];
  byId("absent").hidden = !address || Boolean(lane || state.entry);
  return byId(lane ? "overview" : address && state.entry ? "chosen" : "top");
}

// The entry before or after the chosen one, as the table now has them.
function neighbour(move) {
  const entries = table.found.flatMap((listing) => listing.entries);
  return entries[entries.indexOf(state.entry) + move];
}

// A button that was really disabled would lose the focus.
function markSteps() {
  byId("earlier").setAttribute("aria-disabled", !neighbour(-1));
  byId("later").setAttribute("aria-disabled", !neighbour(1));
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
  const view = byId("entry");
  const focused = document.activeElement.dataset.key ?? (view.contains(document.activeElement) && "heading");
  if (state.lane) drawTimeline();
  byId("chosen").hidden = !state.entry;
  replace(view, state.entry && entryView(state.entry, data.names, view.clientWidth));
  if (focused) (document.querySelector(`[data-key="${focused}"]`) ?? view.querySelector("h2"))?.focus({ preventScroll: true });
  table.mark(state.entry);
  markSteps();
}

function bringIntoView(part) {
  const { top } = part.getBoundingClientRect();
  if (top < 0 || top > 0.5 * innerHeight) part.scrollIntoView();
}

// Back returns to the place that the reader left, which the browser cannot find again: the page is drawn anew.
function follow() {
  const [part, left] = [readAddress(), history.state];
  draw();
  if (left) {
    scrollTo(0, left.scroll);
    data.table[left.row]?.link.focus({ preventScroll: true });
    return;
  }
  if (part.id === "chosen" && byId("listing").contains(document.activeElement)) byId("entry").querySelector("h2").focus({ preventScroll: true });
  bringIntoView(part);
}

function rememberPlace({ target }) {
  const link = target.closest("a");
  if (link?.hash === location.hash) bringIntoView(readAddress());
  else if (link || target.closest(".target, .steps")) history.replaceState({ scroll: scrollY, row: data.table.findIndex((each) => each.link === link) }, "");
}

// Stepping through the table leaves one place in the history, not one for each step.
function step(move) {
  const entry = neighbour(move);
  if (!entry) return;
  history[location.hash ? "replaceState" : "pushState"](null, "", `#${entry.address}`);
  follow();
}

function preparePaper() {
  replace(byId("paper-timeline"), state.lane && timeline(data, state.lane, state.entry, PAPER_WIDTH));
  replace(byId("paper-entry"), state.entry && entryView(state.entry, data.names, PAPER_WIDTH));
}

byId("overview").hidden = !data.lanes.length;
byId("listing").hidden = !data.table.length;
byId("finding").hidden = false;
if (data.unlisted) byId("unlisted").append(`${whole(data.unlisted)} more are counted, but not listed or marked.`);
byId("earlier").addEventListener("click", () => step(-1));
byId("later").addEventListener("click", () => step(1));
addEventListener("click", rememberPlace, true);
addEventListener("hashchange", follow);
addEventListener("beforeprint", preparePaper);
addEventListener("afterprint", () => ["paper-timeline", "paper-entry"].forEach((id) => replace(byId(id))));
matchMedia("print").addEventListener("change", (event) => event.matches && preparePaper());
history.scrollRestoration = "manual";
table.show();
follow();
// Drawing can bring a scroll bar, which narrows the page without any resize event.
new ResizeObserver(() => requestAnimationFrame(() => byId("main").clientWidth !== state.width && !matchMedia("print").matches && draw())).observe(byId("main"));
