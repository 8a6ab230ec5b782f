"""Watch many signals at once, and raise an alarm when the dependencies between them change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from isingwatch.api.evaluating import Evaluation, evaluate
    from isingwatch.api.fitting import fit
    from isingwatch.api.hindsight_results import Comparison, History
    from isingwatch.api.looking_back import compare, segment
    from isingwatch.api.scoring import Scores, score
    from isingwatch.api.watching import Alarms, watch
    from isingwatch.core.alarm import Alarm, Change, Incident, Network
    from isingwatch.core.errors import InputError
    from isingwatch.core.exclusion import ExcludedRows
    from isingwatch.model.ising import Ising
    from isingwatch.monitor.monitor import Monitor
    from isingwatch.reading.files import read
    from isingwatch.study.calibrating import calibrate
    from isingwatch.study.planning import plan
    from isingwatch.study.run_lengths import simulate_run_lengths

# Names load on first use, so that `isingwatch --help` does not wait for NumPy and Numba.
_HOMES = {
    "Alarm": "core.alarm",
    "Alarms": "api.watching",
    "Change": "core.alarm",
    "Comparison": "api.hindsight_results",
    "Evaluation": "api.evaluating",
    "ExcludedRows": "core.exclusion",
    "History": "api.hindsight_results",
    "Incident": "core.alarm",
    "InputError": "core.errors",
    "Ising": "model.ising",
    "Monitor": "monitor.monitor",
    "Network": "core.alarm",
    "Scores": "api.scoring",
    "calibrate": "study.calibrating",
    "compare": "api.looking_back",
    "evaluate": "api.evaluating",
    "fit": "api.fitting",
    "plan": "study.planning",
    "read": "reading.files",
    "score": "api.scoring",
    "segment": "api.looking_back",
    "simulate_run_lengths": "study.run_lengths",
    "watch": "api.watching",
}

__all__ = [
    "Alarm",
    "Alarms",
    "Change",
    "Comparison",
    "Evaluation",
    "ExcludedRows",
    "History",
    "Incident",
    "InputError",
    "Ising",
    "Monitor",
    "Network",
    "Scores",
    "calibrate",
    "compare",
    "evaluate",
    "fit",
    "plan",
    "read",
    "score",
    "segment",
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
