"""A monitor's state on disk.

The file is a line that names the format and its version, the SHA-256 of all else, a line of JSON, and
then the arrays in NumPy's own format. Nothing in it is a pickle.
"""

import hashlib
import io
import json
import os
import re
from pathlib import Path
from typing import Any, cast

import numpy as np

from isingwatch.core.arrays import Json, Saved
from isingwatch.core.errors import InputError
from isingwatch.core.files import replacing
from isingwatch.monitor.migrations import migrated

VERSION = 3
_FIRST_TO_COVER_ITS_NUMBER = 3
_SIGNATURE = re.compile(rb"isingwatch state (\d{1,9})\n")
_DIGEST_BYTES = hashlib.sha256().digest_size
_ARRAY = "\0array"


def write_state(path: str | os.PathLike[str], state: Saved) -> None:
    """Replace the file in one step: a crash at any moment leaves either the old state or the new."""
    arrays: list[Any] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {_ARRAY: len(arrays) - 1}
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(f"a state cannot hold {type(value).__name__}")

    tree = json.dumps(state, default=plain).encode()
    with replacing(path, "the state") as file:
        digest_at = file.write(signature := b"isingwatch state %d\n" % VERSION)
        file.write(bytes(_DIGEST_BYTES) + tree + b"\n")
        for array in arrays:
            np.save(file, array, allow_pickle=False)
        file.seek(digest_at + _DIGEST_BYTES)
        digest = _digest(signature, cast(io.BufferedReader, file))
        file.seek(digest_at)
        file.write(digest)


def read_state(path: str | os.PathLike[str]) -> Json:
    try:
        with Path(path).open("rb") as file:
            return _read(file, str(path))
    except OSError as error:
        raise InputError(f"cannot read the state {path}: {error.strerror or error}") from error


def _read(file: io.BufferedReader, name: str) -> Json:
    signature = _SIGNATURE.fullmatch(file.readline(32))
    if not signature:
        raise InputError(f"{name} is damaged, or is not a state that isingwatch saved")
    if int(signature[1]) > VERSION:
        raise InputError(
            f"{name} is in the newer state format {int(signature[1])}, and this isingwatch reads "
            f"format {VERSION}: upgrade it"
        )
    expected = file.read(_DIGEST_BYTES)
    start = file.tell()
    covered = signature[0] * (int(signature[1]) >= _FIRST_TO_COVER_ITS_NUMBER)
    if int(signature[1]) < 1 or _digest(covered, file) != expected:
        raise InputError(f"{name} is damaged: its checksum does not match")
    file.seek(start)

    def revive(entry: dict[str, Any]) -> Any:
        # The parser meets the arrays in the order in which they were written.
        return np.load(file, allow_pickle=False) if _ARRAY in entry else entry

    return migrated(json.loads(file.readline(), object_hook=revive), int(signature[1]))


def _digest(signature: bytes, rest: io.BufferedReader) -> bytes:
    return hashlib.file_digest(rest, lambda: hashlib.sha256(signature)).digest()
