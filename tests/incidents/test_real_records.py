"""Real records are restless in ways that no simulated law is, and some mechanisms show only on them."""

import pytest
import records

import isingwatch as iw

pytestmark = pytest.mark.long


@pytest.mark.parametrize(("name", "most"), [("machine-2-4", 13), ("machine-2-7", 17)])
def test_a_restless_server_raises_few_alarms(real_data, name, most):
    record = next(each for each in records.load(real_data / "records") if each.name == name)
    rows = [alarm.row for alarm in iw.watch(record.table, train=record.train) if alarm.resolves is None]
    assert len(rows) <= most
    assert any(start <= row < stop for row in rows for start, stop, _ in record.events)
