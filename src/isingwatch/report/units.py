"""Which units of a fleet need looking at."""

from contextlib import suppress
from typing import Any

from isingwatch.core.errors import InputError
from isingwatch.monitor.record_gaps import SPACINGS_IN_A_SILENCE
from isingwatch.monitor.track import Track
from isingwatch.report.contents import Contents
from isingwatch.report.story import Line, address
from isingwatch.report.summary import moment

_MOST_NAMED = 8


class Units:
    def __init__(self, contents: Contents) -> None:
        tracks = {unit: contents.monitor.tracks[unit] for unit in contents.records if unit is not None}
        latest = max(
            (track.instant for track in tracks.values() if track.instant == track.instant), default=0
        )
        usual_step = _step(contents.monitor.leader)
        self.silent: dict[Any, str] = {}
        """Each with since when, in words."""
        for unit, track in tracks.items():
            if latest - track.instant > SPACINGS_IN_A_SILENCE * (_step(track) or usual_step or latest):
                self.silent[unit] = f"no row since {moment(track.rows - 1, track.latest_time)}"
            elif track.trained and not (track.watching or track.stopped):
                self.silent[unit] = "nothing can be watched"
        incidents = [incident for incident in contents.incidents if incident.unit in tracks]
        self._faulty, self._changed = (
            dict.fromkeys((each.unit for each in incidents if each.state == state), "")
            for state in ("open", "adopted")
        )
        others = [*(incident.unit for incident in incidents), *contents.records]
        self.ranked = list(dict.fromkeys([*self._faulty, *self.silent, *self._changed, *others]))
        """All of them, the faulty and the silent first."""

    def lines(self, drawn: list[Any]) -> dict[str, list[Line]]:
        groups = {
            "Units at fault": self._faulty,
            "Silent units": self.silent,
            "Adopted changes": self._changed,
        }
        return {
            term: [
                *(
                    Line(f" ({why})" * bool(why), str(unit), address("unit", unit) if unit in drawn else None)
                    for unit, why in list(units.items())[:_MOST_NAMED]
                ),
                *[Line(f"and {len(units) - _MOST_NAMED:,} more")] * (len(units) > _MOST_NAMED),
            ]
            for term, units in groups.items()
        }


def _step(track: Track) -> float | None:
    """The usual time between its rows, once it has learned that."""
    with suppress(InputError):
        return pace.step if (pace := track.pipeline.timeline.pace) else None
    return None
