"""`isingwatch demo`: simulated sensors under a shared load, with two faults and a repair."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isingwatch.cli.options import option
from isingwatch.cli.terminal import printable, say
from isingwatch.report.alarm_words import describe_alarm

if TYPE_CHECKING:
    from isingwatch.core.alarm import Alarm

ROWS, TRAIN, ARL = 4500, 1500, 1_000_000
SENSORS = {
    "pump-speed": (1450, 90, 14),
    "pump-current": (31, 2.4, 0.45),
    "pump-flow": (120, 9, 1.8),
    "pipe-pressure": (4.2, 0.25, 0.06),
    "boiler-fuel": (56, 6, 1.2),
    "boiler-temp": (168, 4, 1.0),
    "steam-flow": (730, 60, 13),
    "fan-speed": (960, 15, 30),
    "duct-airflow": (3.4, 0.2, 0.05),
    "motor-power": (74, 7, 1.1),
    "motor-vibration": (2.8, 0, 0.1),
    "bearing-temp": (61, 3, 0.6),
}
"""Each one's usual level, its response to the load, and its noise."""
_MEMORY_OF_LOAD = 0.97
_DRIFT_NOISES, _DRIFT_ROWS = 4, 400
_LINK = 0.7
_FIRST_MINUTE = "2025-03-03T00:00"


@dataclass(frozen=True)
class Event:
    row: int
    nodes: tuple[str, ...]
    story: str
    is_repair: bool = False


DRIFT = Event(
    2100, ("bearing-temp",), "the bearing-temp sensor starts to drift, by less than the load moves it"
)
LOOSENING = Event(
    2700, ("fan-speed", "motor-vibration"), "a mounting works loose, so motor-vibration follows fan-speed"
)
REPAIR = Event(3300, DRIFT.nodes, "the bearing-temp sensor is replaced", is_repair=True)
EVENTS = DRIFT, LOOSENING, REPAIR


def demo(
    report: Annotated[
        Path, option("Where to write the page. Default isingwatch-demo.html.", "FILE.html")
    ] = Path("isingwatch-demo.html"),
    seed: Annotated[int, typer.Option(help="The seed of the simulation.", metavar="N", min=0)] = 0,
) -> None:
    """Watch a simulated plant, and print the truth beside the alarms."""
    from isingwatch.api.watching import watch
    from isingwatch.core import compiling
    from isingwatch.core.files import check_outputs

    check_outputs({"--report": report}, [])
    compiling.on_first_compile(lambda: say("Compiling. Only the first run has to wait for this."))
    print(
        f"A simulated plant has {len(SENSORS)} sensors, read once a minute for {ROWS:,} minutes. Most "
        "swing with its load, which is not measured.\nThe monitor is told nothing: it learns from the first "
        f"{TRAIN:,} rows, and may raise one false alarm in {ARL:,}.",
        flush=True,
    )
    alarms = watch(simulated_plant(seed), train=TRAIN, arl=ARL, record=True)
    print("\n".join(compare(alarms)))
    alarms.report(report, title="a simulated plant")
    print(printable(f"Open {report} in a browser to see what the sensors did around each alarm."))


def simulated_plant(seed: int) -> dict[str, Any]:
    import numpy as np

    random = np.random.default_rng(seed)
    load = random.standard_normal(ROWS)
    for row in range(1, ROWS):
        load[row] = _MEMORY_OF_LOAD * load[row - 1] + (1 - _MEMORY_OF_LOAD**2) ** 0.5 * load[row]
    noises = {name: random.standard_normal(ROWS) for name in SENSORS}
    drift = _DRIFT_NOISES * np.minimum(np.arange(REPAIR.row - DRIFT.row) / _DRIFT_ROWS, 1)
    noises[DRIFT.nodes[0]][DRIFT.row : REPAIR.row] += drift
    leader, follower = (noises[name][LOOSENING.row :] for name in LOOSENING.nodes)
    follower[:] = _LINK * leader + (1 - _LINK**2) ** 0.5 * follower
    readings = {
        name: level + response * load + noise * noises[name]
        for name, (level, response, noise) in SENSORS.items()
    }
    return {"time": np.datetime64(_FIRST_MINUTE) + np.arange(ROWS), **readings}


def compare(alarms: "list[Alarm]") -> list[str]:
    """Each true change, followed by the alarms that came before the next one."""
    lines = [line for alarm in alarms if alarm.row < EVENTS[0].row for line in _false_alarm(alarm)]
    caught = named = 0
    for event, stop in _spans():
        lines += ["", f"Truth: at row {event.row}, {event.story}."]
        raised = [alarm for alarm in alarms if event.row <= alarm.row < stop]
        if not raised:
            lines.append("Missed.")
            continue
        blamed = raised[0].suspects[: len(event.nodes)]
        right = set(blamed) == set(event.nodes) and (raised[0].resolves is not None) == event.is_repair
        caught, named = caught + 1, named + right
        delay = raised[0].row - event.row + 1
        lines += [
            *describe_alarm(raised[0])[:2],
            f"  Caught after {delay} rows, and told {'rightly' if right else 'wrongly'}.",
        ]
        lines += [line for alarm in raised[1:] for line in _false_alarm(alarm)]
    return [
        *lines,
        "",
        f"Caught {caught} of {len(EVENTS)} changes, and told {named} rightly. "
        f"False alarms: {len(alarms) - caught}.",
    ]


def _spans() -> list[tuple[Event, int]]:
    """Each event, and the row at which the next comes."""
    return list(zip(EVENTS, [*(event.row for event in EVENTS[1:]), ROWS], strict=True))


def _false_alarm(alarm: "Alarm") -> list[str]:
    return ["", "Truth: nothing new, so this one is false.", describe_alarm(alarm)[0]]
