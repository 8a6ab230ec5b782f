"""What a notebook shows of a history or a comparison."""

from collections.abc import Sequence
from html import escape

from isingwatch.api.hindsight_results import Comparison, History
from isingwatch.report import hindsight_words, summary
from isingwatch.report.notebook import framed, table_html

_ROWS_DISPLAYED = 50


def history_html(history: History) -> str:
    rows = [
        (
            summary.start(change.as_alarm()),
            summary.in_unit(change.unit, hindsight_words.what_changed(change)),
            hindsight_words.p_value(change.p_value),
        )
        for change in history.changes[:_ROWS_DISPLAYED]
    ]
    return _html(history, ("When", "What changed"), rows)


def comparison_html(comparison: Comparison) -> str:
    rows = [
        (
            summary.in_unit(change.unit, hindsight_words.describe_difference(change)),
            hindsight_words.p_value(change.p_value),
        )
        for change in comparison[:_ROWS_DISPLAYED]
    ]
    return _html(comparison, ("What differs",), rows)


def _html(result: History | Comparison, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    more = f" The first {len(rows)} are shown: to_frame() has all." * (len(rows) < len(result.changes))
    text = " ".join([hindsight_words.what_was_examined(result) + more, *result.notes])
    table = table_html(("", *headings, "Chance"), [(str(index), *row) for index, row in enumerate(rows)])
    return framed(f"<p><b>{hindsight_words.verdict(result)}.</b> {escape(text)}</p>{table}")
