import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from isingwatch.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which are not ours to ship."""
    folder = Path(os.environ.get("ISINGWATCH_DATA", Path(__file__).parents[1] / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent: set ISINGWATCH_DATA to their folder")
    return folder


@pytest.fixture
def command(monkeypatch, capsys):
    """`isingwatch watch` in this process, which is much quicker than starting one."""

    def command(*arguments, verb="watch"):
        monkeypatch.setattr(sys, "argv", ["isingwatch", verb, *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        alarms = [json.loads(line) for line in out.splitlines()] if "--json" in arguments else None
        errors = [line for line in err.splitlines() if not line.startswith("Compiling")]
        return SimpleNamespace(status=ending.value.code, out=out, err="\n".join(errors), alarms=alarms)

    return command
