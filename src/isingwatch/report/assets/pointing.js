// Reading a chart over time with a pointer, a finger or the arrow keys.

const MOVES = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

const readout = (words) => html("p", { class: "hint readout on-screen", "aria-live": "polite" }, words);

function nearest(places, wanted) {
  return places.reduce((best, place, index) => (Math.abs(place - wanted) < Math.abs(places[best] - wanted) ? index : best), 0);
}

// `places` are those of the points, across the picture. `go` is given the point and, while a stretch is being
// chosen by dragging or with Shift, the point at which that began.
function pointable(drawn, places, first, go) {
  const { width, height } = drawn.viewBox.baseVal;
  const cursor = line("cursor", 0, 0, 0, height - 24);
  let [at, anchor] = [first, null];
  const move = (index, isChoosing) => {
    anchor = isChoosing ? anchor ?? at : null;
    at = clamp(index, 0, places.length - 1);
    fill(cursor, { class: "cursor shown", x1: places[at], x2: places[at] }, []);
    go(at, anchor);
  };
  const under = (event) => {
    const frame = drawn.getBoundingClientRect();
    return nearest(places, ((event.clientX - frame.left) / frame.width) * width);
  };
  const onpointerdown = (event) => {
    anchor = under(event);
    move(anchor, true);
  };
  const onkeydown = (event) => {
    if (!(event.key in MOVES) || event.altKey || event.metaKey) return;
    event.preventDefault();
    move(at + MOVES[event.key], event.shiftKey);
  };
  const onpointermove = (event) => move(under(event), event.buttons > 0 && anchor !== null);
  const onfocus = () => move(at, anchor !== null);
  return fill(drawn, { class: "pointable", tabindex: 0, role: "application", onpointerdown, onpointermove, onkeydown, onfocus }, [cursor]);
}
