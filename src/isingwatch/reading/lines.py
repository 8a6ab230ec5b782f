"""The lines of a file or a pipe, a block at a time, as soon as they are there."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import queue
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from isingwatch.core.arrays import Integers
from isingwatch.core.errors import InputError
from isingwatch.core.files import STANDARD_INPUT
from isingwatch.reading.context import ReadContext
from isingwatch.reading.layout import Layout
from isingwatch.reading.limits import FEWEST_PIECE_ROWS, LONGEST_LINE, PIECE_BYTES

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEARTBEAT_SECONDS = 0.1
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
"""A table has too few words to tell one code page from another."""
_BYTES_JUDGED = 1 << 14
"""Few, so that a stray byte in a growing log cannot change how its header is read."""


class Lines:
    """Held as one text, since a block that a library parses whole need never be split."""

    def __init__(self, text: str = "", numbers: Sequence[int] | Integers = ()) -> None:
        self.text = text
        """Every line has its line end."""
        self.numbers = np.asarray(numbers, np.int64)

    @classmethod
    def of(cls, texts: list[str], numbers: Sequence[int] | Integers) -> "Lines":
        return cls("\n".join([*texts, ""]), numbers)

    @cached_property
    def texts(self) -> list[str]:
        return self.text.split("\n")[:-1]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, part: slice) -> "Lines":
        numbers = self.numbers[part]
        return self if len(numbers) == len(self) else Lines.of(self.texts[part], numbers)

    def __add__(self, other: "Lines") -> "Lines":
        return Lines(self.text + other.text, np.concatenate([self.numbers, other.numbers])) if self else other

    def where(self, keep: Callable[[str], Any]) -> "Lines":
        if all(kept := list(map(keep, self.texts))):
            return self
        return Lines.of(list(compress(self.texts, kept)), list(compress(self.numbers.tolist(), kept)))


def read_chunks(context: ReadContext) -> Iterator[bytes]:
    """An idle pipe gives empty ones, so that its reader can do other things meanwhile."""
    return _pipe_chunks(context) if context.is_pipe else _file_chunks(context)


def encoding_of(start: bytes, layout: Layout) -> str:
    if layout.encoding != Layout.encoding:
        return layout.encoding
    import chardet

    found = chardet.detect(
        start, max_bytes=_BYTES_JUDGED, include_encodings=_ENCODINGS, no_match_encoding="utf-8"
    )
    return found["encoding"] or layout.encoding


def read_lines(chunks: Iterable[bytes], encoding: str, context: ReadContext) -> Iterator[Lines]:
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), translate=True)
    number, unfinished = 1, ""
    for chunk in chunks:
        text = unfinished + decoder.decode(chunk)
        end, count = text.rfind("\n") + 1, text.count("\n")
        text, unfinished = text[:end], text[end:]
        if len(text) + len(unfinished) > LONGEST_LINE:
            text, unfinished = _within_limit(text, unfinished, number, context)
        yield Lines(text, np.arange(number, number + count))
        number += count
    if context.stopping():
        return
    unfinished += decoder.decode(b"", final=True)
    if unfinished.endswith("\n") or (unfinished and not context.growing):
        yield Lines.of([unfinished.removesuffix("\n")], [number])
    elif unfinished.strip():
        context.found(f"Line {number} is not finished, and waits for the next run.")


def _within_limit(text: str, unfinished: str, number: int, context: ReadContext) -> tuple[str, str]:
    """`number` is the first line's."""
    texts = text.split("\n")[:-1]
    for line, own in enumerate([*texts, unfinished], number):
        if len(own) > LONGEST_LINE and (context.report is None or line == 1):
            raise InputError(f"line {line} is longer than the limit of {LONGEST_LINE:,} characters")
    text = "".join("(too long)\n" if len(own) > LONGEST_LINE else f"{own}\n" for own in texts)
    # What is left of an endless line in a live stream is still too long to pass for a row.
    return text, unfinished[: LONGEST_LINE + 1]


def _file_chunks(context: ReadContext) -> Iterator[bytes]:
    path = Path(context.path)
    with path.open("rb") as raw:
        size = os.fstat(raw.fileno()).st_size
        stream = DECOMPRESSORS.get(path.suffix.lower(), lambda plain: plain)(raw)
        parts: list[bytes] = []
        wanted = lacking = PIECE_BYTES
        try:
            # Small reads, so that a compressed file that is cut short still gives all that it has.
            while not context.stopping() and (part := stream.read1(lacking)):
                parts.append(part)
                lacking -= len(part)
                if not lacking:
                    context.fraction = min(raw.tell() / max(size, 1), 1)
                    chunk, parts = b"".join(parts), []
                    yield chunk
                    # Each piece has a cost for each column, which a wide file must spread over enough rows.
                    is_short = chunk.count(b"\n", 0, wanted // 16) < FEWEST_PIECE_ROWS // 16
                    wanted = lacking = min(2 * wanted, 64 * PIECE_BYTES) if is_short else wanted
        except EOFError:
            if not context.growing:
                raise InputError(f"{context.name} is cut short: its compressed data stops early") from None
        except (zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{context.name} is damaged: {error}") from None
        context.fraction = 1
        yield b"".join(parts)


def _pipe_chunks(context: ReadContext) -> Iterator[bytes]:
    """A thread does the waiting, which works on every system and leaves this one free to save or stop."""
    arrived: queue.Queue[bytes | OSError] = queue.Queue(maxsize=16)

    def listen() -> None:
        try:
            source = 0 if context.path == STANDARD_INPUT else context.path
            with io.FileIO(source, closefd=source != 0) as pipe:
                while chunk := pipe.read(1 << 16):
                    arrived.put(chunk)
            arrived.put(b"")
        except OSError as error:
            arrived.put(error)

    threading.Thread(target=listen, daemon=True).start()
    last = False
    while not last:
        # What has already left the pipe is handed over even after a request to stop.
        last = context.stopping()
        try:
            waiting = [arrived.get(timeout=_HEARTBEAT_SECONDS)]
        except queue.Empty:
            waiting = []
        waiting += [arrived.get() for _ in range(arrived.qsize())]
        yield b"".join(chunk for chunk in waiting if isinstance(chunk, bytes))
        if waiting and isinstance(waiting[-1], OSError):
            raise waiting[-1]
        last = last or waiting[-1:] == [b""]
