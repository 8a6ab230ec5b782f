import numpy as np
import pytest

from isingwatch.diagnose.shapes import _distances

NOISE = np.random.default_rng(0).standard_normal(100)


@pytest.mark.parametrize(
    ("series", "library"), [(NOISE[:30], NOISE[30:] + 1), (np.full(30, 7.0), np.full(70, 2.0))]
)
def test_distances_are_those_to_the_nearest_stretch(series, library):
    nearest = [
        min(
            np.sqrt(np.mean((series[own : own + 8] - library[known : known + 8]) ** 2)) for known in range(63)
        )
        for own in range(23)
    ]
    assert _distances(series, library, 8) == pytest.approx(nearest)
