"""Real records are restless in ways that no simulated law is, and some mechanisms show only on them.

One alarm moves every later baseline, so these counts can jump with any change. Judge such a change by all of
benchmarks/records.py.
"""

import pytest
import records

import isingwatch as iw
from isingwatch.api.tally import Event, tally

pytestmark = pytest.mark.long


def alarms_and_found(folder, name, rows=None):
    record = next(each for each in records.load(folder / "records") if each.name == name)
    raised = [each.row for each in iw.watch(record.table[:rows], train=record.train) if each.resolves is None]
    events = [Event(*each[:2]) for each in record.events]
    return len(raised), tally(raised, events, range(record.train, len(record.table))).found


@pytest.mark.parametrize(("name", "most"), [("machine-2-4", 16), ("machine-2-7", 17)])
def test_a_restless_server_raises_few_alarms(real_data, name, most):
    alarms, found = alarms_and_found(real_data, name)
    assert alarms <= most and found >= 2


def test_repeated_events_in_water_are_each_told(real_data):
    alarms, found = alarms_and_found(real_data, "2018_train", 66_000)
    assert alarms <= 60 and found >= 26


def test_each_incident_in_one_column_of_categories_blames_it(real_data):
    """Which neuron fired, row by row. Some of its changes are best told as those of a whole network."""
    alarms = iw.watch(real_data / "spikes/spikes.csv.gz", train=200)
    assert {incident.columns for incident in alarms.incidents} == {("unit",)}
    assert {change.nodes for alarm in alarms for change in alarm.changes} == {("unit",)}
