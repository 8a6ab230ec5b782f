"""What `isingwatch watch` or `isingwatch score` was asked to do."""

from dataclasses import dataclass, replace
from pathlib import Path

from isingwatch.cli.prometheus_options import DEFAULT_STEP
from isingwatch.core.errors import InputError
from isingwatch.core.files import check_outputs
from isingwatch.core.settings import Settings
from isingwatch.reading.layout import Layout
from isingwatch.reading.several import files_in


@dataclass(frozen=True, kw_only=True)
class Request:
    files: list[str] | None
    model: Path | None
    after: Path | None
    reference: Path | None
    settings: Settings
    layout: Layout
    prometheus: str | None
    query: list[str] | None
    start: str | None
    end: str | None
    wait: str | None
    state: Path | None
    quiet: bool
    threads: int
    scheduler: str | None

    # Of `watch` alone.
    json: bool = False
    report: Path | None = None
    metrics: str | None = None
    hold: str | None = None
    save_every: float = 0
    statistics: Path | None = None
    fail_on_alarm: bool = False
    fail_on_critical: bool = False

    # Of `score` alone.
    output: Path | None = None

    def __post_init__(self) -> None:
        if (not self.files) == (self.prometheus is None):
            raise InputError("give a FILE, or - for standard input, or --prometheus: one of the three")
        if any(file.lower().startswith(("http://", "https://")) for file in self.files or ()):
            # Not repeated, as it may hold a password.
            raise InputError("FILE is an address: download it, or give a Prometheus server as --prometheus")
        if self.prometheus is not None and not self.query:
            raise InputError("--prometheus needs --query")
        for name in ("query", "start", "end", "wait"):
            if self.prometheus is None and getattr(self, name):
                raise InputError(f"--{name} goes with --prometheus")
        if self.hold is not None and self.metrics is None:
            raise InputError("--hold goes with --metrics")
        if self.prometheus is not None and self.settings.every is None:
            object.__setattr__(self, "settings", replace(self.settings, every=DEFAULT_STEP))
        outputs = {"--state": self.state, "--report": self.report, "--statistics": self.statistics}
        check_outputs(
            outputs | {"--output": self.output, "the lock of --state,": self.state and lock_of(self.state)},
            [
                *(file for given in self.files or () for file in files_in(given)),
                self.model,
                self.after,
                self.reference,
            ],
        )

    @property
    def trains(self) -> bool:
        return not (self.model or self.reference)

    @property
    def scores(self) -> bool:
        return self.output is not None or (self.metrics is not None and self.model is None)


def lock_of(state: Path) -> Path:
    return Path(f"{state.resolve()}.lock")
