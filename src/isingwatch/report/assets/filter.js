// Which rows of the table the words in the filter find. Every word must match.

const STATES = ["open", "ended", "adopted", "withdrawn", "critical", "warning"];
// A date keeps its time of day, and "row" before a number says nothing more.
const WORDS = /\d{4}-\d\d-\d\d[ t]\d\d:[\d:]*|\S+/g;
const wordsOf = (typed) => typed.toLowerCase().replace(/\brows?\s+(?=\d)/g, "").match(WORDS) ?? [];

// Any part of a word will do, but not part of a number: m1 is not m12, and 12 is not 0.12.
function holds(text, word) {
  const [before, after] = [/^\d/.test(word) ? "(?<!\\d[.,]?)" : "", /\d$/.test(word) ? "(?![.,]?\\d)" : ""];
  return new RegExp(before + word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + after).test(text);
}

function covers({ rows, times, entries, state }, word) {
  if (/^\d{4}-[\d: t-]*$/.test(word)) {
    const [from, to] = times.map((time) => isDate(time) && completed(time).replace("T", " ").slice(0, word.length));
    const date = word.replace("t", " ");
    return from && from <= date && date <= (to || from);
  }
  const row = /^\d[\d,]*$/.test(word) ? Number(word.replaceAll(",", "")) : NaN;
  // An alarm can come after a brief fault has ended.
  return (rows[0] <= row && row < rows[1]) || (state !== "regime" && entries.some((entry) => entry.rows.includes(row)));
}

function matches(listing, typed) {
  const names = listing.names.map((name) => name.toLowerCase());
  const text = [...listing.texts, ...names].join("\n").toLowerCase();
  return wordsOf(typed).every((word) => {
    if (STATES.includes(word)) return [listing.state, listing.severity, ...names].includes(word);
    return holds(text, word) || covers(listing, word);
  });
}
