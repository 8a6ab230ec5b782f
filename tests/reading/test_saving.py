import os

import numpy as np
import pytest
from numpy.testing import assert_equal

from isingwatch.core.errors import InputError
from isingwatch.monitor.saving import VERSION, read_state, write_state

STATE = {
    "rows": 2**70,
    "names": ["a", 3, None, "\N{DEGREE SIGN}\n"],
    "parts": [{"bits": np.array([2**64 - 1], np.uint64), "none": np.zeros((0, 3), np.int8)}, np.eye(2).T],
    "floats": [np.float32(0.5), float("inf"), float("nan"), 0.1 + 0.2],
}


@pytest.fixture
def path(tmp_path):
    write_state(tmp_path / "state", STATE)
    return tmp_path / "state"


def test_a_state_comes_back_as_it_was(path):
    state = read_state(path)
    assert_equal(state, STATE)
    assert state["parts"][0]["bits"].dtype == np.uint64
    assert state["parts"][1].flags.writeable


def test_every_cut_and_every_flipped_byte_is_refused(path):
    good = path.read_bytes()
    for position in range(len(good)):
        for bad in (good[:position], good[:position] + bytes([good[position] ^ 1]) + good[position + 1 :]):
            path.write_bytes(bad)
            with pytest.raises(InputError, match=r"damaged|newer state format"):
                read_state(path)


def test_a_newer_format_is_named(path):
    path.write_bytes(path.read_bytes().replace(b"state %d" % VERSION, b"state 99", 1))
    with pytest.raises(InputError, match="newer state format 99"):
        read_state(path)


def test_a_failed_save_leaves_the_old_state(path, monkeypatch):
    def full_disk(handle):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        write_state(path, {"rows": 1})
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
