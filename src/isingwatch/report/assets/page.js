// Puts the page together, and redraws it when an alarm is chosen or the window changes width.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const state = { alarm: data.alarms.length - 1, change: 0, width: 0 };

function press(buttons, chosen) {
  buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === chosen));
}

function showNetworks(view, alarm) {
  const { start, stop, network, modelled } = alarm.pictures;
  const rows = (from, to) => (modelled || to <= from ? "" : ` rows ${whole(from)} to ${whole(to - 1)}`);
  const figure = (title, span) => html("figure", {}, html("figcaption", {}, html("b", {}, title), html("span", {}, span)));
  const figures = { before: figure("Before", rows(start, alarm.changeRow)), after: figure("After", rows(alarm.changeRow, stop)) };
  const part = network.names.length < data.signals;
  const others = modelled ? "Grey links are the model's." : "Grey links are only the strongest, enough to join each group.";
  view.append(
    html("h3", {}, part ? `Around the change: ${network.names.length} of ${whole(data.signals)} signals` : "The network"),
    html("div", { class: "panels" }, figures.before, figures.after),
    networkLegend(alarm.pictures),
    html("p", { class: "hint" }, `Thicker is stronger. ${others}`),
  );
  for (const [side, element] of Object.entries(figures)) element.append(ring(network, side, element.clientWidth - 16));
}

function showChanges(view, alarm) {
  const { changes, stop } = alarm.pictures;
  const chart = html("div", { id: "trace" });
  const choose = (index) => {
    state.change = index;
    press(buttons, index);
    chart.replaceChildren(...traceFigure(alarm, changes[index], view.clientWidth));
  };
  const buttons = changes.map(({ text, trace }, index) => {
    const later = trace?.later ?? null;
    const sequel = later !== null && `Correlation in the ${whole(stop - alarm.row - 1)} rows after the alarm: ${later.toFixed(2)}`;
    const onclick = () => {
      choose(index);
      chart.scrollIntoView({ block: "nearest" });
    };
    return html("button", { type: "button", class: "change", onclick }, text, sequel && html("small", {}, sequel));
  });
  const [own, rivals] = [false, true].map((rival) => buttons.filter((_, i) => changes[i].rival === rival));
  fill(view, {}, [
    chart,
    html("h3", {}, "What changed"),
    buttons.length > 1 && html("p", { class: "hint" }, "Choose one to see it over time."),
    html("div", { class: "panels choices" }, own),
    html("h3", {}, "Runners-up"),
    html("p", { class: "hint" }, rivals.length ? "The data cannot rule these out." : "No other explanation comes close."),
    html("div", { class: "panels choices" }, rivals),
  ]);
  choose(state.change);
}

function showAlarm() {
  const [view, alarm] = [byId("alarm"), data.alarms[state.alarm]];
  view.replaceChildren(html("h2", {}, `Alarm ${alarm.number}, at ${alarm.when}: ${alarm.what}`), html("p", {}, alarm.detail));
  if (!alarm.pictures) {
    view.append(html("p", { class: "hint" }, "To keep the page small, only the latest alarms have pictures."));
    return;
  }
  // A shifted rate does not show in the links, so its chart comes first.
  const shifted = alarm.pictures.changes[0]?.trace?.of === "rate";
  if (shifted) showChanges(view, alarm);
  showNetworks(view, alarm);
  if (alarm.pictures.matrix) view.append(...matrices(alarm.pictures.matrix, data.names, data.signals));
  if (!shifted) showChanges(view, alarm);
}

function draw() {
  state.width = byId("timeline").clientWidth;
  byId("timeline").replaceChildren(timeline(data, state.alarm, state.width, chooseAlarm));
  if (state.alarm < 0) return;
  const list = byId("alarm-list");
  const button = list.children[state.alarm];
  press([...list.children], state.alarm);
  byId("earlier").disabled = state.alarm === 0;
  byId("later").disabled = state.alarm === data.alarms.length - 1;
  // Only the list scrolls: the page itself must stay where the reader has it.
  list.scrollTop = Math.min(Math.max(list.scrollTop, button.offsetTop + button.offsetHeight - list.clientHeight), button.offsetTop);
  showAlarm();
}

function chooseAlarm(index) {
  Object.assign(state, { alarm: index, change: 0 });
  draw();
}

byId("timeline-legend").append(...timelineLegend(data));
byId("alarms").hidden = !data.alarms.length;
byId("earlier").addEventListener("click", () => chooseAlarm(state.alarm - 1));
byId("later").addEventListener("click", () => chooseAlarm(state.alarm + 1));
if (data.total > data.alarms.length) {
  byId("unlisted").append(`Only the latest ${whole(data.alarms.length)} of ${whole(data.total)} are listed and marked.`);
}
byId("alarm-list").append(
  ...data.alarms.map((alarm, index) =>
    html("button", { type: "button", onclick: () => chooseAlarm(index) }, html("b", {}, `${alarm.number} of ${data.total}, at ${alarm.when}`), alarm.what)),
);
draw();
// Drawing can bring a scroll bar, which narrows the page without any resize event.
new ResizeObserver(() => requestAnimationFrame(() => byId("timeline").clientWidth !== state.width && draw())).observe(byId("timeline"));
