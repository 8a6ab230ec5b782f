"""Watching with a model: known coins by their rules, and whatever it leaves unknown by learning."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias, TypedDict

import numpy as np

from isingwatch.core.alarm import Alarm, Node
from isingwatch.core.arrays import Flags, Floats, Integers, Saved, Spins, Values
from isingwatch.core.errors import InputError
from isingwatch.core.one_thread import one_thread
from isingwatch.core.settings import Settings
from isingwatch.core.watcher import Context, LearningWatcher
from isingwatch.core.words import list_names
from isingwatch.known.choosing import choose
from isingwatch.known.explain.effects import retold, take_in
from isingwatch.known.explain.explainer import Explainer
from isingwatch.known.features.knowledge import Knowledge, KnowledgeState
from isingwatch.known.scan.history import MOST_ROWS_AT_ONCE, History, HistoryState
from isingwatch.known.scan.procedure import RULE_TITLES, Procedure
from isingwatch.known.scan.rule import Detector
from isingwatch.known.setup import set_up
from isingwatch.model.ising import Ising
from isingwatch.model.sampling import SAMPLED_ROWS
from isingwatch.reading.two_valued import TwoValued, TwoValuedState

Learner: TypeAlias = Callable[[Context, Integers, Spins | None, int], LearningWatcher]
"""Makes a watcher of some pairs that learns their rates, given any rows from just before its first row."""

_FEWEST_ROWS_AT_ONCE = 1024
_SILENT_ROWS = 1024
_NO_EVIDENCE = np.nan, np.nan


def needed_nodes(model: Ising, settings: Settings, after: Ising | None) -> Sequence[Node]:
    return [model.nodes[position] for position in set_up(model, settings, after).question.columns]


class KnownState(TypedDict):
    reader: TwoValuedState
    history: HistoryState
    silent: Flags
    origin: int
    knowledge: KnowledgeState | None
    thresholds: list[float]
    detectors: list[Saved]
    learned: Saved | None
    learned_from: int
    trained_rows: int
    needs_whole_rows: bool


class KnownWatcher:
    def __init__(self, context: Context, model: Ising, after: Ising | None, learner: Learner) -> None:
        self._context, self._make_learner = context, learner
        self._setup = set_up(model, context.settings, after)
        self._reader = TwoValued(context.names)
        self._history = History(len(context.names))
        self._knowledge = Knowledge(model)
        self._silent = np.zeros(len(context.names), np.bool_)
        procedure = self._setup.procedure
        self._needs_whole_rows = any(map(self._setup.counts_on_links, procedure.banks))
        self._start(procedure, self._thresholds_now(procedure))
        baseline = self._sampled_baseline()
        self._is_sampled = baseline is not None
        self._learned, self._learned_from = self._learner(baseline), 0
        self._training = None if procedure.banks else self._learned
        self._trained_rows = 0
        self.trace: Floats | None = None

    @property
    def rows_before_watching(self) -> int:
        return self._trained_rows if self._training is None else self._training.rows_before_watching

    @property
    def is_watching(self) -> bool:
        learns = self._learned is not None and self._learned.is_watching
        return (bool(self._detectors) or learns) and int(np.count_nonzero(~self._silent)) > 1

    def unwatched(self) -> list[str]:
        silent = [self._context.names[column] for column in np.flatnonzero(self._silent).tolist()]
        is_training = self._learned is not None and not self._learned.is_watching
        return [f"{list_names(silent)} (silent)"] * bool(silent) + [
            "the rates that the model does not give (still training)"
        ] * is_training

    def check(self, values: Values) -> None:
        self._reader.check(values)
        if self._learned is not None:
            self._learned.check(values)

    def advance(self, values: Values) -> tuple[int, Alarm | None]:
        history = self._history
        first_row = history.rows
        if len(values) > 1:
            # Work past an alarm is wasted, so steps grow with the quiet that has gone before.
            values = values[
                : min(max(3 * (first_row - self._origin), _FEWEST_ROWS_AT_ONCE), MOST_ROWS_AT_ONCE)
            ]
        if self._needs_whole_rows and values.dtype.kind == "f" and (gaps := np.isnan(values)).any():
            if whole_rows := int(gaps.any(axis=1).argmax()):
                values = values[:whole_rows]
            else:
                self._allow_for_gaps()
        spins = self._reader.encode(values)
        history.append(spins)
        end, crossed = history.rows, None
        for index, detector in enumerate(self._detectors):
            if (row := detector.scan(spins)) is not None and (crossed is None or row + 1 < end):
                end, crossed = row + 1, index
        learned, traces = (None, []) if self._learned is None else self._learn(spins[: end - first_row])
        if self.trace is not None:
            self.trace = self._nearest(first_row, end - 1 if learned is None else learned.row, traces)
        alarm = None
        if crossed is not None and (learned is None or learned.row + 1 == end):
            self._rewind(end)
            with one_thread():
                alarm = self._explain(crossed)
        elif learned is not None:
            self._rewind(learned.row + 1)
            alarm = retold(self._setup.question, self._knowledge, learned)
            self._go_on(alarm, take_in(self._setup.question, self._knowledge, alarm.changes), relearns=False)
        if history.rows // _SILENT_ROWS > first_row // _SILENT_ROWS:
            self._note_silence(first_row)
        return history.rows - first_row, alarm

    def evidence(self) -> tuple[float, float] | None:
        """Of the rule that is nearest to its threshold."""
        found = [
            (evidence.statistic, threshold)
            for detector, threshold in zip(self._detectors, self._thresholds, strict=True)
            if (evidence := detector.evidence()) is not None
        ]
        if self._learned is not None and (learned := self._learned.evidence()) is not None:
            found.append(learned)
        return max(found, key=lambda pair: pair[0] / pair[1], default=None)

    def recent_spins(self, start: int, stop: int) -> Spins:
        return self._history.spins(start, stop)

    def describe(self) -> list[str]:
        lines = [
            f"Watching {len(bank.rule.coins):,} {bank.subject} by {RULE_TITLES[bank.name]}, "
            f"with a threshold of {threshold:.1f} {bank.unit}."
            for bank, threshold in zip(self._procedure.banks, self._thresholds, strict=True)
        ]
        if count := len(self._procedure.learned):
            source = f"the first {self._context.settings.training_rows:,} rows, and watched only after them"
            if self._learned_from or self._is_sampled:
                source = "the rows since the last change" if self._learned_from else "rows sampled from it"
            # Only the pairs inside components have less than a full share.
            what = (
                "rates" if self._procedure.learned_share == 1 else "rates of unlinked pairs inside components"
            )
            lines.append(f"{count:,} {what} that the model does not give are learned from {source}.")
        return [*lines, *self._procedure.remarks]

    def state(self) -> KnownState:
        return {
            "reader": self._reader.state(),
            "history": self._history.state(),
            "silent": self._silent.copy(),
            "origin": self._origin,
            "knowledge": self._knowledge.state() if self._origin else None,
            "thresholds": list(self._thresholds),
            "detectors": [detector.state() for detector in self._detectors],
            "learned": None if self._learned is None else self._learned.state(),
            "learned_from": self._learned_from,
            "trained_rows": self._trained_rows,
            "needs_whole_rows": self._needs_whole_rows,
        }

    def restore(self, state: KnownState) -> None:
        self._start(self._restore_knowledge(state), state["thresholds"])
        for detector, saved in zip(self._detectors, state["detectors"], strict=True):
            detector.restore(saved)
        self._origin, self._learned_from = state["origin"], state["learned_from"]
        if self._origin:
            self._training, self._trained_rows = None, state["trained_rows"]
        if self._learned_from:
            self._learned = self._learner(self._history.spins(0, 0))
        if self._learned is not None:
            self._learned.restore(state["learned"])

    def _restore_knowledge(self, state: KnownState) -> Procedure:
        """And the rows. Return the procedure that follows from it."""
        self._reader.restore(state["reader"])
        self._history.restore(state["history"])
        self._silent = np.array(state["silent"], np.bool_)
        self._needs_whole_rows = state["needs_whole_rows"]
        if state["knowledge"] is None:
            return self._procedure
        self._leave_known_change()
        self._knowledge = Knowledge.from_state(state["knowledge"])
        return choose(self._setup.question, self._knowledge)

    def _thresholds_now(self, procedure: Procedure) -> list[float]:
        """The first thresholds while they still hold, and otherwise safe ones."""
        setup = self._setup
        return [
            setup.first_threshold(index)
            if procedure is setup.procedure and (self._needs_whole_rows or not setup.counts_on_links(bank))
            else setup.safe_threshold(bank, procedure)
            for index, bank in enumerate(procedure.banks)
        ]

    def _start(self, procedure: Procedure, thresholds: list[float]) -> None:
        self._procedure, self._thresholds, self._origin = procedure, thresholds, self._history.rows
        self._detectors: list[Detector] = [
            bank.rule.start(self._history, threshold, self._context.workers)
            for bank, threshold in zip(procedure.banks, thresholds, strict=True)
        ]

    def _allow_for_gaps(self) -> None:
        """Coins that miss different rows no longer alarm together, so each needs its own share of the ARL."""
        self._needs_whole_rows = False
        for index, bank in enumerate(self._procedure.banks):
            if not self._setup.counts_on_links(bank):
                continue
            threshold = self._setup.safe_threshold(bank, self._procedure)
            if threshold <= self._thresholds[index]:
                continue
            detector: Detector = bank.rule.start(self._history, threshold, self._context.workers)
            # What Mei's recursion holds depends on its threshold, so it alone begins anew.
            if bank.name != "mei":
                detector.restore(self._detectors[index].state())
            self._detectors[index], self._thresholds[index] = detector, threshold
            self._context.note(
                self._history.rows,
                f"Cells are missing, so the threshold rises to {threshold:.1f} {bank.unit} to keep the ARL.",
            )

    def _sampled_baseline(self) -> Spins | None:
        model, procedure = self._knowledge.model, self._procedure
        if not (model.is_known and len(procedure.learned)):
            return None
        try:
            return model.sample(SAMPLED_ROWS, self._context.settings.seed)[:, self._setup.question.columns]
        except InputError:
            # A model that cannot even be sampled must not hold up the coins that need none of its weights.
            if procedure.banks:
                return None
            raise

    def _learner(self, baseline: Spins | None) -> LearningWatcher | None:
        if not len(self._procedure.learned):
            return None
        question, threshold = self._setup.question, self._setup.given_threshold("window")
        settings = Settings(
            train=self._context.settings.train,
            arl=None if threshold else self._procedure.arl_of(None, question.settings.target_arl),
            threshold=threshold,
            # A new edge can move a pair that is linked through others either way.
            look_for="removed" if question.look_for == "removed" else "any",
            min_change=0,
            rule="glr" if question.rule == "glr" else None,
        )
        context = replace(self._context, settings=settings)
        return self._make_learner(context, self._procedure.learned, baseline, self._history.rows)

    def _learn(self, spins: Spins) -> tuple[Alarm | None, list[Floats]]:
        """With `trace`, also pieces of a table with its statistic and threshold after each row."""
        learner, alarm, traces = self._learned, None, []
        assert learner is not None
        learner.trace = self.trace
        values: Values = spins if spins.all() else np.where(spins == 0, np.nan, spins)
        while len(values) and alarm is None:
            count, alarm = learner.advance(values)
            values = values[count:]
            if learner.trace is not None:
                traces.append(np.column_stack(np.broadcast_arrays(learner.trace, learner.trace_threshold)))
                traces.append(np.array([learner.evidence() or _NO_EVIDENCE]))
        return alarm, traces

    def _nearest(self, start: int, stop: int, learned: list[Floats]) -> Floats:
        """After each row, the statistic that `evidence` would have given."""
        rules = zip(self._detectors, self._thresholds, strict=True)
        found = [(detector.statistics(start, stop), threshold) for detector, threshold in rules]
        nearest, highest = np.full(stop - start, np.nan), np.full(stop - start, -np.inf)
        for statistics, threshold in found + ([np.vstack(learned)[: stop - start].T] if learned else []):
            is_nearer = statistics / threshold > highest
            nearest[is_nearer], highest[is_nearer] = (
                statistics[is_nearer],
                (statistics / threshold)[is_nearer],
            )
        return nearest

    def _rewind(self, rows: int) -> None:
        self._history.truncate(rows)
        self._reader.restore(self._reader.state() | {"rows": rows})

    def _explain(self, index: int) -> Alarm:
        bank, evidence = self._procedure.banks[index], self._detectors[index].evidence()
        assert evidence is not None
        question = self._setup.question
        explainer = Explainer(question, self._knowledge, bank, evidence, self._history, self._origin)
        alarm, knowledge = explainer.explain(self._thresholds[index])
        self._go_on(alarm, knowledge if question.after is None else Knowledge(question.after), relearns=True)
        return alarm

    def _go_on(self, alarm: Alarm, knowledge: Knowledge, relearns: bool) -> None:
        """A learner that raised the alarm has begun anew by itself, and is kept if its task is the same."""
        if self._context.settings.first:
            return
        self._trained_rows, self._training = self.rows_before_watching, None
        self._needs_whole_rows = False
        self._leave_known_change()
        old, procedure = self._procedure, choose(self._setup.question, knowledge)
        self._knowledge = knowledge
        self._start(procedure, self._thresholds_now(procedure))
        same_share = procedure.arl_of(None, 1) == old.arl_of(None, 1)
        if relearns or not same_share or not np.array_equal(procedure.learned, old.learned):
            self._learned = self._learner(self._history.spins(alarm.change_interval[1], alarm.row + 1))
        self._learned_from = self._history.rows
        if not procedure.shares:
            self._context.note(alarm.row, f"No edge is left that could be {self._setup.question.look_for}.")

    def _leave_known_change(self) -> None:
        """Once the change given as `after` has come, that model is watched for any other."""
        question = self._setup.question
        if question.after is not None:
            self._setup = set_up(question.after, Settings(arl=question.settings.arl), None)

    def _note_silence(self, first_row: int) -> None:
        """Looks at whole stretches on a fixed grid, so that notes do not depend on how rows are cut."""
        history = self._history
        for stop in range((first_row // _SILENT_ROWS + 1) * _SILENT_ROWS, history.rows + 1, _SILENT_ROWS):
            silent = history.silent(stop - _SILENT_ROWS, stop)
            for columns, words in (
                (silent & ~self._silent, "went silent, and cannot be watched until values come"),
                (self._silent & ~silent, "working again"),
            ):
                if names := [self._context.names[column] for column in np.flatnonzero(columns).tolist()]:
                    self._context.note(stop - 1, f"{list_names(names)}: {words}.")
            self._silent = silent
