"""Text files and pipes: looks at the first lines, and hands them to the reader of their kind."""

import re
from collections.abc import Iterator
from itertools import chain

from isingwatch.core.errors import InputError
from isingwatch.reading.cells import TRUTH, is_word
from isingwatch.reading.context import ReadContext
from isingwatch.reading.delimited import delimited_tables
from isingwatch.reading.header import kind_of
from isingwatch.reading.limits import OPENING_LINES, PIECE_BYTES, SAMPLE_LINES
from isingwatch.reading.lines import Lines, encoding_of, read_chunks, read_lines
from isingwatch.reading.prometheus_reply import is_reply, saved_reply_tables
from isingwatch.reading.records import is_record, record_tables
from isingwatch.reading.table import Table

_LONGEST_TITLE = 20


def text_tables(context: ReadContext, *, lines_are_rows: bool) -> Iterator[Table]:
    """Where `lines_are_rows`, the bookmark passes over old lines before they are parsed."""
    bookmark = context.bookmark if lines_are_rows else None
    chunks = read_chunks(context)
    start = next(filter(None, chunks), b"")
    chunks = chain([start], chunks)
    if is_reply(start):
        yield from saved_reply_tables(chunks, context, bookmark)
        return
    blocks = read_lines(chunks, encoding_of(start, context.layout), context)
    opening = Lines()
    for block in filter(len, blocks):
        opening += block
        if _is_enough(opening.where(str.strip), context):
            break
    if not (sample := opening.where(str.strip)[:SAMPLE_LINES].texts):
        if context.stopping() or context.growing or context.is_part:
            return
        raise InputError(f"{context.name} is empty")
    if "\0" in sample[0]:
        raise InputError(
            f"{context.name} is not text; if it is UTF-16 with no mark, give --encoding utf-16-le"
        )
    if 2 * sum(map(is_record, sample)) >= len(sample):
        # Which keys a stream starts with must not depend on how much of it has come.
        held = max(context.patience, _LONGEST_TITLE) if context.is_pipe else len(opening)
        yield from record_tables(chain([opening[:held], opening[held:]], blocks), context, bookmark)
    elif sample[0].lstrip().startswith(("[{", "[[")) or sample[0].strip() in ("[", "{"):
        raise InputError(f"{context.name} is one JSON document; write it as JSON Lines, one object to a line")
    else:
        yield from delimited_tables(opening, blocks, context, bookmark)


def _is_enough(lines: Lines, context: ReadContext) -> bool:
    # Records are held for as long as they may be, since each can bring a key. A header shows all at once.
    if any(map(is_record, lines.texts[-2:])):
        return len(lines) >= (context.patience if context.is_pipe else SAMPLE_LINES)
    if len(lines) >= OPENING_LINES or (len(lines) > 2 and len(lines.text) > PIECE_BYTES // 2):
        return True
    if not context.is_pipe or len(lines) < max(min(context.patience, _LONGEST_TITLE), 2):
        return False
    if len(lines) < context.patience:
        # A logger's settings may go on for long, and each begins with its name.
        names = {re.split("[,;|\t]", text)[0] for text in lines.texts}
        return 4 * sum(kind_of(name.strip('"')) == "word" for name in names) < len(lines)
    cells = re.findall(r'[^,;|\s"]+', lines.texts[-1].casefold())
    looks_like_data = 2 * sum(cell in TRUTH or not is_word(cell) for cell in cells) >= len(cells)
    return looks_like_data or len(lines) >= _LONGEST_TITLE
