import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which are not ours to ship."""
    folder = Path(os.environ.get("ISINGWATCH_DATA", Path(__file__).parents[1] / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent: set ISINGWATCH_DATA to their folder")
    return folder
