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


@pytest.mark.parametrize("run", [iw.watch, iw.score, iw.segment])
def test_a_column_in_huge_units_is_refused_by_name_but_a_few_huge_cells_are_not(run):
    values = np.random.default_rng(0).normal(size=(700, 3))
    values[[100, 300, 400], 0] = 1e33, 1e35, 1e37
    run(values)
    values[:, 2] *= 1e70
    with pytest.raises(iw.InputError, match="column 2 are beyond"):
        run(values)
