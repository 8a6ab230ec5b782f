// The table at the top: sorting it, filtering it, and keeping it short. Its rows are in the page already.

const [ROWS_AT_FIRST, ROWS_ON_PAPER] = [8, 64];
const ROW_MOVES = { ...MOVES, ArrowUp: -1, ArrowDown: 1 };
const naturally = new Intl.Collator("en", { numeric: true }).compare;

function compared(column) {
  const text = (listing) => listing.texts[column].replace(/(?<=\d),(?=\d{3})/g, "");
  return (a, b) => (a.cells[column] === null ? naturally(text(a), text(b)) : a.cells[column] - b.cells[column]);
}

class Table {
  // `onChange` is called when the rows or their order change.
  constructor(listings, onChange) {
    const [body, filter] = [byId("table").tBodies[0], byId("filter")];
    listings.forEach((listing, index) => {
      const row = body.rows[index];
      Object.assign(listing, { row, link: row.querySelector("a"), texts: Array.from(row.cells, (cell) => cell.textContent) });
    });
    Object.assign(this, { listings, order: listings, found: listings, isWhole: false, onChange });
    byId("table").querySelectorAll("th").forEach((heading, column) => heading.addEventListener("click", () => this.sort(heading, column)));
    byId("more").addEventListener("click", () => this.expand(!this.isWhole));
    filter.addEventListener("input", () => this.show());
    filter.addEventListener("keydown", (event) => {
      if (!["ArrowDown", "Enter"].includes(event.key) || !this.found.length) return;
      event.preventDefault();
      this.found[0].link[event.key === "Enter" ? "click" : "focus"]();
    });
    body.addEventListener("keydown", (event) => this.move(event));
    // The whole row is easier to hit than its link. Selecting its text is no click.
    body.addEventListener("click", ({ target }) => !target.closest("a") && getSelection().isCollapsed && target.closest("tr").querySelector("a").click());
  }

  // By the column, then the other way, and then as it was at first.
  sort(heading, column) {
    const way = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
    byId("table").querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    if (way) heading.setAttribute("aria-sort", way);
    const sign = { ascending: 1, descending: -1 }[way] ?? 0;
    this.order = [...this.listings].sort((a, b) => sign * compared(column)(a, b));
    byId("table").tBodies[0].append(...this.order.map(({ row }) => row));
    this.show();
  }

  expand(isWhole) {
    this.isWhole = isWhole;
    this.show();
    byId("more").scrollIntoView({ block: "nearest" });
  }

  move(event) {
    if (!(event.key in ROW_MOVES) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const place = clamp(this.found.findIndex(({ link }) => link === event.target) + ROW_MOVES[event.key], 0, this.found.length - 1);
    if (place >= ROWS_AT_FIRST && !this.isWhole) this.expand(true);
    this.found[place].link.focus();
  }

  show() {
    const found = (this.found = this.order.filter((listing) => matches(listing, byId("filter").value)));
    for (const { row } of this.listings) row.hidden = true;
    found.forEach(({ row, link }, place) => {
      row.hidden = !this.isWhole && place >= ROWS_ON_PAPER;
      row.classList.toggle("beyond", !this.isWhole && place >= ROWS_AT_FIRST);
      link.tabIndex = place ? -1 : 0;
    });
    const some = `${whole(found.length)} of ${whole(this.listings.length)} match “${byId("filter").value}”.`;
    byId("matches").textContent = found.length < this.listings.length ? some : "";
    byId("more").hidden = found.length <= ROWS_AT_FIRST;
    byId("more").textContent = this.isWhole ? `Show the first ${ROWS_AT_FIRST}` : `Show all ${whole(found.length)}`;
    byId("unprinted").textContent = !this.isWhole && found.length > ROWS_ON_PAPER ? `These are the first ${ROWS_ON_PAPER} of ${whole(found.length)}.` : "";
    this.onChange();
  }

  mark(entry) {
    for (const { row, entries } of this.listings) row.setAttribute("aria-current", entries.includes(entry));
  }
}
