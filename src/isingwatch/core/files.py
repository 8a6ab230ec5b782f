"""Writing files without harming an input, or what was there before."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import IO, TextIO, TypeAlias

from isingwatch.core.errors import InputError

STANDARD_INPUT = "-"

PathName: TypeAlias = str | os.PathLike[str]


def check_outputs(outputs: Mapping[str, PathName | None], inputs: Iterable[PathName | None]) -> None:
    """Refuse, before the work, outputs that cannot be written or would harm another file of the run.

    The keys say what each output is. Files are told apart by what they are, not by their names.
    """
    taken = {_identity(path) for path in inputs if path} - {None}
    for what, path in outputs.items():
        if path is None:
            continue
        if Path(path).is_dir() or not Path(path).resolve().parent.is_dir():
            raise InputError(f"{what} {path} must be a file in a folder that exists")
        own = {_identity(Path(path).absolute()), _identity(_draft_of(path))} - {None}
        if own & taken:
            raise InputError(f"{what} {path} would overwrite a file that this run uses")
        taken |= own


def _identity(path: PathName) -> object:
    """None for a pipe or a terminal, which writing does not harm."""
    try:
        status = os.fstat(sys.stdin.fileno()) if str(path) == STANDARD_INPUT else Path(path).stat()
    except (OSError, ValueError):
        return Path(path).resolve()
    return (status.st_dev, status.st_ino) if S_ISREG(status.st_mode) else None


def _draft_of(path: PathName) -> Path:
    # One fixed name, so that the leftovers of killed runs do not pile up.
    target = Path(path).resolve()
    return target.with_name(f".{target.name}.isingwatch-draft")


@contextmanager
def replacing(path: PathName, what: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` in one step: a crash or a full disk leaves the old one whole."""
    target, draft = Path(path).resolve(), _draft_of(path)
    try:
        if _identity(Path(path).absolute()) is None:
            with Path(path).open("wb") as stream:
                yield stream
            return
        draft.unlink(missing_ok=True)
        with draft.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
            keep_owner(target, draft)
        draft.replace(target)
        _sync_folder(target.parent)
    except OSError as error:
        raise InputError(f"cannot write {what} {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def keep_owner(model: Path, made: Path) -> None:
    """What root writes on behalf of a service must stay the service's. Others cannot give a file away."""
    if os.name == "posix":
        with suppress(OSError):
            status = model.stat()
            os.chown(made, status.st_uid, status.st_gid, follow_symlinks=False)


def write_whole(stream: TextIO, text: str) -> None:
    """A write that fails in a file is taken back, or whatever is added next would be glued to its half."""
    size = None
    with suppress(OSError):
        status = os.fstat(handle := stream.fileno())
        size = status.st_size if S_ISREG(status.st_mode) else None
    if size is None:
        stream.write(text)
        stream.flush()
        return
    try:
        # With a buffer of its own: the stream's would try again later, or if it has none, miss a short write.
        with os.fdopen(handle, "w", encoding=stream.encoding, errors=stream.errors, closefd=False) as own:
            own.write(text)
    except OSError:
        with suppress(OSError):
            os.ftruncate(handle, size)
            os.lseek(handle, size, os.SEEK_SET)
        raise


def _sync_folder(folder: Path) -> None:
    """Make the renaming survive a power cut too. Windows cannot open a folder."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
