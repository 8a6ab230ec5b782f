"""The parts of the page that can be read without its script. All text is escaped here."""

from collections.abc import Iterable, Sequence
from html import escape

from isingwatch.report.story import Line, Listing


def definitions(terms: dict[str, list[Line]]) -> str:
    return "".join(
        f"<dt>{escape(term)}</dt><dd>{_lines(lines)}</dd>" for term, lines in terms.items() if lines
    )


def table(listings: Sequence[Listing]) -> str:
    headings = "".join(
        f'<th scope="col" class="{_class(heading)}"><button type="button">{escape(heading)}</button></th>'
        for heading in (listings[0].cells if listings else ())
    )
    return f"<thead><tr>{headings}</tr></thead><tbody>{''.join(map(table_row, listings))}</tbody>"


def table_row(listing: Listing) -> str:
    """Its last cell, the sentence, is the link."""
    texts = [escape(cell.text) for cell in listing.cells.values()]
    texts[-1] = _link(listing.address, texts[-1])
    cells = (
        f'<td class="{_class(name)}">{text}</td>' for name, text in zip(listing.cells, texts, strict=True)
    )
    return f'<tr class="is-{listing.state} is-{listing.severity}">{"".join(cells)}</tr>'


def _class(heading: str) -> str:
    return f"of-{heading.split()[0].lower()}"


def _lines(lines: Iterable[Line]) -> str:
    return "".join(f"<p>{_link(line.address, escape(line.lead))}{escape(line.text)}</p>" for line in lines)


def _link(address: str | None, markup: str) -> str:
    return markup if address is None else f'<a href="#{escape(address)}">{markup}</a>'
