import re
from pathlib import Path

import pytest

import isingwatch

LAYERS = [
    "reading",
    "encoding",
    "model",
    "coins",
    "rules",
    "calibration",
    "explanation",
    "monitor",
    "report",
    "cli",
]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_only_those_above_it(layer):
    below = "|".join(LAYERS[LAYERS.index(layer) + 1 :])
    sources = list((Path(isingwatch.__file__).parent / layer).rglob("*.py"))
    assert sources
    assert [
        path.name
        for path in sources
        if re.search(rf"(from|import) isingwatch\.({below})\b", path.read_text())
    ] == []
