"""Names and patterns that stand for no column. One may come later, so they are said and not refused."""

from collections.abc import Iterable, Mapping, Sequence

from isingwatch.core.alarm import Node
from isingwatch.core.patterns import is_pattern, matching, spelled_out
from isingwatch.core.settings import Settings
from isingwatch.reading.cells import quoted
from isingwatch.reading.condition import clauses_of
from isingwatch.reading.roles import closest


def unmatched_in(
    settings: Settings, columns: Sequence[Node], options: Iterable[str] | None = None
) -> list[str]:
    """A sentence for each, of these `options` or of all."""
    encoded = settings.encode if isinstance(settings.encode, Mapping) else ()
    lists = {name: getattr(settings, name) for name in ("ignore", "given", "categorical")}
    # A plain name in one of those is refused where it is looked for.
    named: dict[str, Iterable[Node]] = {
        name: filter(is_pattern, spelled_out(entries, columns))
        for name, entries in (lists | {"encode": encoded}).items()
    }
    named |= {
        "direction": settings.direction,
        "tolerance": settings.tolerance,
        "when": [clause.column for clause in clauses_of(settings.when)],
        "exclude": spelled_out([entry for each in settings.exclude for entry in each.columns], columns),
    }
    return [
        f"{option} names {quoted(entry)}, which matches no column so far."
        + "".join(f" Did you mean {quoted(name)}?" for name in closest(entry, columns))
        for option in (named if options is None else options)
        for entry in dict.fromkeys(named.get(option, ()))
        if not matching(entry, columns).any()
    ]
