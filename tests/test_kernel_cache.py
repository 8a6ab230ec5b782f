"""Compiled kernels are reused only while they are whole and all their sources are the same."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import isingwatch

KERNEL = "from isingwatch.core.compiling import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
PROGRAM = "from isingwatch.probe.outer import outer; print(outer(), len(outer.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    """A copy with a kernel that calls one in another file."""
    source, folder = Path(isingwatch.__file__).parent, tmp_path / "isingwatch"
    shutil.copytree(source / "core", folder / "core", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "probe").mkdir()
    (folder / "__init__.py").touch()
    (folder / "probe/inner.py").write_text(KERNEL.format("", "inner", 1))
    (folder / "probe/outer.py").write_text(KERNEL.format("from .inner import inner", "outer", "inner()"))
    return folder


def run(package, **environment):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name} | environment
    printed = subprocess.check_output([sys.executable, "-Bc", PROGRAM], cwd=package.parent, env=environment)
    return tuple(map(int, printed.split()))


def test_a_change_in_a_called_kernel_or_a_damaged_file_compiles_again(package):
    assert [run(package), run(package)] == [(1, 0), (1, 1)]
    (package / "probe/inner.py").write_text(KERNEL.format("", "inner", 2))
    assert run(package) == (2, 0)
    for file in package.rglob("*.nbc"):
        file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    assert [run(package), run(package)] == [(2, 0), (2, 1)]


def test_it_runs_where_no_cache_can_be_written(package):
    blocked = package / "probe/__pycache__"
    blocked.touch()
    assert run(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (1, 0)
