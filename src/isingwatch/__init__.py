"""Watch many signals at once, and raise an alarm when the dependencies between them change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from isingwatch.alarm import Alarm, Change
    from isingwatch.errors import InputError
    from isingwatch.model.ising import Ising
    from isingwatch.monitor.calibrating import calibrate
    from isingwatch.monitor.fitting import fit
    from isingwatch.monitor.monitor import Monitor
    from isingwatch.monitor.planning import plan
    from isingwatch.monitor.run_lengths import simulate_run_lengths
    from isingwatch.reading.files import read
    from isingwatch.report.result import Alarms, watch

# Names load on first use, so that `isingwatch --help` does not wait for NumPy and Numba.
_HOMES = {
    "Alarm": "alarm",
    "Alarms": "report.result",
    "Change": "alarm",
    "InputError": "errors",
    "Ising": "model.ising",
    "Monitor": "monitor.monitor",
    "calibrate": "monitor.calibrating",
    "fit": "monitor.fitting",
    "plan": "monitor.planning",
    "read": "reading.files",
    "simulate_run_lengths": "monitor.run_lengths",
    "watch": "report.result",
}

__all__ = [
    "Alarm",
    "Alarms",
    "Change",
    "InputError",
    "Ising",
    "Monitor",
    "calibrate",
    "fit",
    "plan",
    "read",
    "simulate_run_lengths",
    "watch",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'isingwatch' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"isingwatch.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
