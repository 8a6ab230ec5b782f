"""The model file: JSON that a person can read and write. docs/models.md describes it."""

import base64
import copy
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags, Json
from isingwatch.core.errors import InputError
from isingwatch.core.files import replacing
from isingwatch.model.baseline import Baseline
from isingwatch.model.parameters import Coupling, checked_nodes

VERSION = 1
KEYS = ("version", "nodes", "couplings", "fields", "baseline")


def encode(
    nodes: Sequence[Node],
    couplings: Mapping[tuple[Node, Node], Coupling],
    fields: Mapping[Node, float],
    baseline: Baseline | None,
) -> Json:
    content: Json = {
        "version": VERSION,
        "nodes": list(nodes),
        "couplings": [[*pair, _encoded(coupling)] for pair, coupling in couplings.items()],
        "fields": {str(node): field for node, field in fields.items()},
    }
    if baseline is not None:
        content["baseline"] = {
            "rows": baseline.rows,
            "fingerprint": _fingerprint(content),
            "encoding": copy.deepcopy(baseline.encoding),
            "rows_kept": len(baseline.spins),
            "up": _packed(baseline.spins > 0),
            "down": _packed(baseline.spins < 0),
        }
    return content


def decode_parameters(content: Any) -> tuple[tuple[Node, ...], dict[Any, Any], Any]:
    """The nodes, couplings and fields, in the forms that `Ising` takes and checks."""
    if not isinstance(content, Mapping) or "nodes" not in content:
        raise InputError('a model is a JSON object with "nodes", and optionally "couplings" and "fields"')
    if content.get("version", VERSION) != VERSION:
        raise InputError(f"the model has version {content['version']!r}; this isingwatch reads {VERSION}")
    for key in content:
        if key not in KEYS:
            raise InputError(f"a model has no entry {key!r}: the entries are {', '.join(KEYS)}")
    nodes = checked_nodes(content["nodes"])
    by_text = {str(node): node for node in nodes}
    entries = content.get("couplings", [])
    couplings = {}
    for entry in entries if isinstance(entries, list) else [entries]:
        if not (isinstance(entry, list) and len(entry) == 3):
            raise InputError(f'"couplings" lists entries such as ["a", "b", 0.8], not {entry!r:.60}')
        pair = tuple(by_text.get(str(name), str(name)) for name in entry[:2])
        if pair in couplings:
            raise InputError(f"the coupling of {pair[0]!r} and {pair[1]!r} is given twice")
        couplings[pair] = entry[2]
    fields = content.get("fields")
    if isinstance(fields, Mapping):
        fields = {by_text.get(str(name), name): field for name, field in fields.items()}
    return nodes, couplings, fields


def decode_baseline(content: Json, parameters: Json) -> Baseline | None:
    """`parameters` is the encoded form of the model that `content` describes, without its baseline."""
    stored = content.get("baseline")
    if stored is None:
        return None
    try:
        edited = stored["fingerprint"] != _fingerprint(parameters)
        if not edited:
            shape = stored["rows_kept"], len(parameters["nodes"])
            spins = _unpacked(stored["up"], shape) - _unpacked(stored["down"], shape)
            return Baseline(int(stored["rows"]), spins, copy.deepcopy(dict(stored["encoding"])))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError('the model\'s "baseline" is damaged: fit it again') from error
    raise InputError(
        "the model was edited after it was fitted, so its rows no longer describe it: "
        'fit it again, or delete its "baseline" entry to take its numbers as known'
    )


def read(path: str | PathLike[str]) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a model in JSON: {error}") from error


def write(content: Json, path: str | PathLike[str]) -> None:
    with replacing(path, "the model") as file:
        file.write(to_text(content).encode())


def to_text(content: Json) -> str:
    """JSON with one coupling on each line, to be easy to edit and to compare."""
    texts = {key: json.dumps(value, ensure_ascii=False) for key, value in content.items()}
    if content["couplings"]:
        lines = (f"    {json.dumps(entry, ensure_ascii=False)}" for entry in content["couplings"])
        texts["couplings"] = "[\n" + ",\n".join(lines) + "\n  ]"
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in texts.items()) + "\n}\n"


def _encoded(coupling: Coupling) -> Any:
    """JSON has no infinity, so an open end is null."""
    if isinstance(coupling, tuple):
        return [bound if math.isfinite(bound) else None for bound in coupling]
    return coupling


def _fingerprint(parameters: Json) -> str:
    return hashlib.sha256(json.dumps([parameters[key] for key in KEYS[1:4]]).encode()).hexdigest()


def _packed(flags: Flags) -> str:
    return base64.b64encode(np.packbits(flags).tobytes()).decode()


def _unpacked(text: str, shape: tuple[int, int]) -> Any:
    bits = np.unpackbits(np.frombuffer(base64.b64decode(text, validate=True), np.uint8))
    return bits[: shape[0] * shape[1]].reshape(shape).view(np.int8)
