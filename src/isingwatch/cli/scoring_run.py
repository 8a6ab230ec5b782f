"""One run of `isingwatch score`: a run of `watch` that writes scores in place of alarms."""

from contextlib import ExitStack
from pathlib import Path

from isingwatch.cli.request import Request
from isingwatch.cli.run import Run
from isingwatch.cli.score_file import score_file
from isingwatch.core.alarm import Alarm


class ScoringRun(Run):
    """The file is written in one step at the end, and only then the state. So a crash loses no score."""

    def __init__(self, request: Request, stack: ExitStack) -> None:
        assert request.output is not None
        self._output: Path = request.output
        self._file = stack.enter_context(ExitStack())
        self._write = self._file.enter_context(score_file(self._output))
        super().__init__(request, stack)

    def _hand_on(self, alarms: list[Alarm]) -> None:
        self._write(self._monitor.take_scores())

    def _keep_progress(self) -> None:
        """After a failure the old file stands, and so must the old state."""

    def _conclude(self) -> None:
        self._hand_on([])
        self._file.close()
        self._save()
        self._narrator.tell(
            f"The scores of {self._monitor.rows - self._first_row:,} rows are in {self._output}."
        )
