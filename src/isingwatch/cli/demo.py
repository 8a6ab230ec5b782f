"""`isingwatch demo`: a simulated sensor network in which links come and go."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isingwatch.cli.options import option
from isingwatch.cli.terminal import printable, say
from isingwatch.report.alarm_words import describe_alarm

if TYPE_CHECKING:
    from isingwatch.core.alarm import Alarm

ROWS, TRAIN, ARL = 6000, 1000, 1_000_000
GROUPS = (
    ("pump-speed", "pump-current", "pump-flow", "pipe-pressure", "valve-position"),
    ("boiler-fuel", "boiler-temp", "steam-pressure", "steam-flow"),
    ("fan-speed", "fan-current", "duct-airflow", "room-temp"),
    ("motor-load", "motor-vibration", "bearing-temp"),
)
"""Each is a chain of linked sensors."""
_COUPLING = 0.8
_FIRST_MINUTE = "2025-03-03T00:00"


@dataclass(frozen=True)
class Event:
    row: int
    nodes: tuple[str, str]
    coupling: float
    story: str


EVENTS = (
    Event(1800, ("pump-flow", "pipe-pressure"), 0.0, "a pipe leaks"),
    Event(2900, ("fan-speed", "motor-vibration"), 0.7, "a mounting works loose"),
    Event(4000, ("pump-flow", "pipe-pressure"), _COUPLING, "the pipe is mended"),
    Event(5000, ("boiler-temp", "room-temp"), 0.6, "insulation fails"),
)


def demo(
    report: Annotated[
        Path, option("Where to write the page. Default isingwatch-demo.html.", "FILE.html")
    ] = Path("isingwatch-demo.html"),
    seed: Annotated[int, typer.Option(help="The seed of the simulation.", metavar="N", min=0)] = 0,
) -> None:
    """Watch a simulated sensor network, and print the truth beside the alarms."""
    from isingwatch.api.watching import watch
    from isingwatch.core import compiling
    from isingwatch.core.files import check_outputs

    check_outputs({"--report": report}, [])
    compiling.on_first_compile(lambda: say("Compiling. Only the first run has to wait for this."))
    print(
        f"A simulated plant has {sum(map(len, GROUPS))} sensors, read once a minute for {ROWS:,} minutes. "
        f"Its links change {len(EVENTS)} times.\nThe monitor is told nothing of them: it learns from the "
        f"first {TRAIN:,} rows, and may raise one false alarm in {ARL:,}.",
        flush=True,
    )
    alarms = watch(simulated_plant(seed), train=TRAIN, arl=ARL, record=True)
    print("\n".join(compare(alarms)))
    alarms.report(report, title="a simulated plant")
    print(printable(f"Open {report} in a browser to see the network before and after each alarm."))


def simulated_plant(seed: int) -> dict[str, Any]:
    import numpy as np

    from isingwatch.model.ising import Ising

    names = [name for group in GROUPS for name in group]
    model = Ising(names, {pair: _COUPLING for group in GROUPS for pair in pairwise(group)})
    random = np.random.default_rng(seed)
    stretches = [model.sample(EVENTS[0].row, random)]
    for event, stop in _spans():
        model = model.with_coupling(*event.nodes, event.coupling)
        stretches.append(model.sample(stop - event.row, random))
    minutes = np.datetime64(_FIRST_MINUTE) + np.arange(ROWS)
    return {"time": minutes, **dict(zip(names, np.vstack(stretches).T, strict=True))}


def compare(alarms: "list[Alarm]") -> list[str]:
    """Each true change, followed by the alarms that came before the next one."""
    lines = [line for alarm in alarms if alarm.row < EVENTS[0].row for line in _false_alarm(alarm)]
    caught = named = 0
    for event, stop in _spans():
        link = " and ".join(event.nodes)
        fate = f"a link between {link} appears" if event.coupling else f"the link between {link} vanishes"
        lines += ["", f"Truth: at row {event.row}, {event.story}, and {fate}."]
        raised = [alarm for alarm in alarms if event.row <= alarm.row < stop]
        if not raised:
            lines.append("Missed.")
            continue
        right = set(raised[0].changes[0].nodes) == set(event.nodes)
        caught, named = caught + 1, named + right
        delay = raised[0].row - event.row + 1
        lines += [
            *describe_alarm(raised[0])[:2],
            f"  Caught after {delay} rows, naming {'the right' if right else 'another'} link.",
        ]
        lines += [line for alarm in raised[1:] for line in _false_alarm(alarm)]
    return [
        *lines,
        "",
        f"Caught {caught} of {len(EVENTS)} changes and named the link in {named}. "
        f"False alarms: {len(alarms) - caught}.",
    ]


def _spans() -> list[tuple[Event, int]]:
    """Each event, and the row at which the next comes."""
    return list(zip(EVENTS, [*(event.row for event in EVENTS[1:]), ROWS], strict=True))


def _false_alarm(alarm: "Alarm") -> list[str]:
    return ["", "Truth: nothing new, so this one is false.", describe_alarm(alarm)[0]]
