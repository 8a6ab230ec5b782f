"""The ARL or the delay of any monitor, by plain simulation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from isingwatch.core.arrays import Flags, Integers, Values
from isingwatch.core.errors import InputError
from isingwatch.core.workers import Workers
from isingwatch.model.ising import Ising
from isingwatch.monitor.monitor import Monitor

Law: TypeAlias = Ising | Callable[[np.random.Generator, int], Values]
"""A model with known weights, or a function from a generator and a count to that many rows."""

_FIRST_BATCH, _MOST_CELLS = 256, 2**22
_RUNS_PER_PIECE = 5


@dataclass(frozen=True)
class RunLengths:
    lengths: Integers
    """For each run that counts: the rows from the start of watching, or from the change, to its alarm."""
    alarmed: Flags
    """False where a run was cut off at `longest` rows."""
    early: int
    """How many runs alarmed before the change, and so do not count."""
    is_delay: bool

    @property
    def censored(self) -> int:
        return int((~self.alarmed).sum())

    @property
    def mean(self) -> float:
        """An ARL is rows per alarm, which allows for cut runs. A delay counts those as they are."""
        count = len(self.lengths) if self.is_delay else int(self.alarmed.sum())
        return float(self.lengths.sum() / count) if count else math.inf if len(self.lengths) else math.nan

    @property
    def standard_error(self) -> float:
        counted = np.ones(len(self.lengths)) if self.is_delay else self.alarmed.astype(float)
        if counted.sum() < 2:
            return math.nan
        return float(
            np.std(self.lengths - self.mean * counted, ddof=1) / counted.mean() / math.sqrt(len(counted))
        )

    def __repr__(self) -> str:
        return (
            f"<RunLengths: {'delay' if self.is_delay else 'ARL'} {self.mean:,.1f} "
            f"+/- {self.standard_error:,.1f} from {len(self.lengths):,} runs, "
            f"{self.censored:,} cut off, {self.early:,} early>"
        )


@dataclass(frozen=True)
class _Experiment:
    model: Ising | None
    settings: dict[str, Any]
    law: Law
    changed: Law | None
    change_row: int
    longest: int
    seed: int


def simulate_run_lengths(
    model: Ising | None,
    changed: Law | None = None,
    *,
    law: Law | None = None,
    runs: int = 200,
    change_row: int | None = None,
    longest: int | None = None,
    seed: int = 0,
    threads: int = 1,
    scheduler: Any = None,
    progress: bool | None = None,
    **settings: Any,
) -> RunLengths:
    """Run `Monitor(model, **settings)` to its first alarm, `runs` times.

    Rows come from `law`, which is the model itself unless given. Without `changed` the mean is the ARL.
    With it, rows come from `changed` from `change_row` on (by default, as soon as watching starts), and
    the mean is the delay. A run is cut off after `longest` rows, by default 20 times the ARL asked for.
    The progress bar shows on a terminal unless `progress` says otherwise. Results depend on `seed` alone.
    """
    settings = settings | {"first": True}
    sample = Monitor(model, **settings)
    law = law or sample.model
    if law is None:
        raise InputError("without a model, give the law that the rows are drawn from")
    change_row = sample.training_rows if change_row is None else change_row
    longest = math.ceil(20 * sample.settings.target_arl) if longest is None else longest
    for name, value, least in (
        ("runs", runs, 1),
        ("change_row", change_row, 0),
        ("longest", longest, 1),
        ("seed", seed, 0),
    ):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if changed is not None and change_row < sample.training_rows:
        raise InputError(f"change_row must not come before training ends, at row {sample.training_rows:,}")
    for given in (law, changed):
        if isinstance(given, Ising):
            given.require_known("simulating rows (give the true model as law)")
    experiment = _Experiment(sample.model, settings, law, changed, change_row, longest, seed)

    from rich.console import Console
    from rich.progress import track

    workers, console = Workers(threads, scheduler), Console(stderr=True)
    pieces = [range(start, min(start + _RUNS_PER_PIECE, runs)) for start in range(0, runs, _RUNS_PER_PIECE)]
    at_once = max(len(pieces) // 20, 32 if workers.remote else 2 * threads)
    hidden = not (console.is_terminal if progress is None else progress)
    outcomes = []
    for start in track(range(0, len(pieces), at_once), "Simulating", console=console, disable=hidden):
        for found in workers.map(_run_piece, experiment, pieces[start : start + at_once]):
            outcomes += found
    lengths, alarmed = np.array(outcomes, np.int64).T
    counts = lengths > 0
    return RunLengths(
        lengths[counts], alarmed[counts] > 0, int((~counts).sum()), is_delay=changed is not None
    )


def _run_piece(experiment: _Experiment, runs: range) -> list[tuple[int, bool]]:
    return [_run(experiment, run) for run in runs]


def _run(experiment: _Experiment, run: int) -> tuple[int, bool]:
    rng = np.random.default_rng([experiment.seed, run])
    # A monitor that chooses at random should not make the same choices in every run.
    monitor = Monitor(experiment.model, **experiment.settings, seed=int(rng.integers(2**31)))
    changed, width = experiment.changed, 1
    while True:
        start = monitor.training_rows if changed is None else experiment.change_row
        left = start + experiment.longest - monitor.rows
        if monitor.stopped or left <= 0:
            return monitor.rows - start, monitor.stopped
        is_before = monitor.rows < start
        size = min(start - monitor.rows if is_before else max(monitor.rows - start, _FIRST_BATCH), left)
        law = experiment.law if changed is None or is_before else changed
        size = min(size, max(_MOST_CELLS // width, _FIRST_BATCH))
        rows = _named(law, law.sample(size, rng), monitor) if isinstance(law, Ising) else law(rng, size)
        if len(rows) != size:
            raise InputError(f"the law was asked for {size:,} rows, and gave {len(rows):,}")
        monitor.update(rows)
        width = np.shape(rows)[-1]


def _named(law: Ising, rows: Values, monitor: Monitor) -> Values:
    """An array's columns are read in the order of the monitor's model."""
    if monitor.model is None or law.nodes == monitor.model.nodes:
        return rows
    return rows[:, [law.index(node) for node in monitor.model.nodes]]
