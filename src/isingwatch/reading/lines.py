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
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isingwatch.core.errors import InputError
from isingwatch.core.files import STANDARD_INPUT
from isingwatch.reading.limits import LONGEST_LINE, PIECE_BYTES
from isingwatch.reading.visit import Visit

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEARTBEAT_SECONDS = 0.1


@dataclass(frozen=True)
class Lines:
    texts: list[str]
    numbers: list[int]

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, part: slice) -> "Lines":
        return Lines(self.texts[part], self.numbers[part])

    def __add__(self, other: "Lines") -> "Lines":
        return Lines(self.texts + other.texts, self.numbers + other.numbers)

    def where(self, keep: Callable[[str], Any]) -> "Lines":
        if all(map(keep, self.texts)):
            return self
        kept = [position for position, text in enumerate(self.texts) if keep(text)]
        return Lines([self.texts[i] for i in kept], [self.numbers[i] for i in kept])


def read_lines(visit: Visit) -> Iterator[Lines]:
    """An idle pipe gives empty blocks, so that its reader can do other things meanwhile."""
    characters = codecs.getincrementaldecoder(visit.layout.encoding)("replace" if visit.report else "strict")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    number, unfinished = 1, ""
    try:
        for chunk in _pipe_chunks(visit) if visit.is_pipe else _file_chunks(visit):
            *texts, unfinished = (unfinished + decoder.decode(chunk)).split("\n")
            for position, text in ((0, texts[0] if texts else ""), (len(texts), unfinished)):
                if len(text) > LONGEST_LINE and (visit.report is None or number + position == 1):
                    raise InputError(
                        f"line {number + position} is longer than the limit of {LONGEST_LINE:,} characters"
                    )
            # What is left of an endless line in a live stream is still too long to pass for a row.
            unfinished = unfinished[: LONGEST_LINE + 1]
            texts[:1] = ["(too long)" if len(text) > LONGEST_LINE else text for text in texts[:1]]
            yield Lines(texts, list(range(number, number + len(texts))))
            number += len(texts)
        if visit.stopping():
            return
        unfinished += decoder.decode(b"", final=True)
    except UnicodeError as error:
        before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        raise not_text(visit, number + before.count(b"\n")) from None
    if unfinished.endswith("\n") or (unfinished and not visit.growing):
        yield Lines([unfinished.removesuffix("\n")], [number])
    elif unfinished.strip():
        visit.found(f"Line {number} is not finished, and waits for the next run.")


def not_text(visit: Visit, line: int) -> InputError:
    return InputError(
        f"line {line} of {visit.name} is not {visit.layout.encoding.removesuffix('-sig')} text; if it is "
        "a text table, name its encoding, as in --encoding cp1252 or --encoding utf-16"
    )


def _file_chunks(visit: Visit) -> Iterator[bytes]:
    path = Path(visit.path)
    with path.open("rb") as raw:
        size = os.fstat(raw.fileno()).st_size
        stream = DECOMPRESSORS.get(path.suffix.lower(), lambda plain: plain)(raw)
        chunk = bytearray()
        try:
            # Small reads, so that a compressed file that is cut short still gives all that it has.
            while not visit.stopping() and (part := stream.read1(PIECE_BYTES - len(chunk))):
                chunk += part
                if len(chunk) == PIECE_BYTES:
                    visit.fraction = min(raw.tell() / max(size, 1), 1)
                    yield bytes(chunk)
                    chunk.clear()
        except EOFError:
            if not visit.growing:
                raise InputError(f"{visit.name} is cut short: its compressed data stops early") from None
        except (zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{visit.name} is damaged: {error}") from None
        visit.fraction = 1
        yield bytes(chunk)


def _pipe_chunks(visit: Visit) -> Iterator[bytes]:
    """A thread does the waiting, which works on every system and leaves this one free to save or stop."""
    arrived: queue.Queue[bytes | OSError] = queue.Queue(maxsize=16)

    def listen() -> None:
        try:
            source = 0 if visit.path == STANDARD_INPUT else visit.path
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
        last = visit.stopping()
        try:
            waiting = [arrived.get(timeout=_HEARTBEAT_SECONDS)]
        except queue.Empty:
            waiting = []
        waiting += [arrived.get() for _ in range(arrived.qsize())]
        yield b"".join(chunk for chunk in waiting if isinstance(chunk, bytes))
        if waiting and isinstance(waiting[-1], OSError):
            raise waiting[-1]
        last = last or waiting[-1:] == [b""]
