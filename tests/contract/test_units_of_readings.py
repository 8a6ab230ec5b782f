"""Results do not depend on the units of the readings, over the range that the docs state."""

import numpy as np
import pytest

import isingwatch as iw


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("unit", [1e-20, 1e30])
def test_alarms_scores_and_change_points_are_the_same(unit, tmp_path):
    values = np.random.default_rng(0).normal(size=(1200, 4))
    values[800:1000, 1] += 3
    scaled = unit * values
    alarms = iw.watch(scaled, report=tmp_path / "page.html")
    assert [alarm.row for alarm in alarms] == [alarm.row for alarm in iw.watch(values)] != []
    np.testing.assert_allclose(iw.score(scaled).total, iw.score(values).total, atol=1e-3)
    found, plain = ([each.change_row for each in iw.segment(table).changes] for table in (scaled, values))
    assert found == plain != []
