"""Learning what is normal: at first, again as rows come, after a change, and after a change is undone."""

from dataclasses import asdict
from typing import TypedDict

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Json, Spins, Values
from isingwatch.core.memory import require_memory
from isingwatch.core.watcher import Context
from isingwatch.detect.history import SEAM, History, Stretch, stretch_of
from isingwatch.detect.schedule import Schedule
from isingwatch.detect.signs.scan.windows import LONGEST_BASELINE
from isingwatch.detect.values.detector import ValueDetector
from isingwatch.detect.values.model import ValueBaseline, lags_for
from isingwatch.detect.values.recent import LOOK_BACK
from isingwatch.detect.values.scan.link_search import BYTES_PER_PRODUCT
from isingwatch.detect.values.side import ValueSide
from isingwatch.incidents.records import Normal
from isingwatch.learned.epoch import Epoch
from isingwatch.learned.pool import Pool
from isingwatch.learned.pooled_side import PooledSide
from isingwatch.predict.columns.encoder import Encoder, fitted_encoder
from isingwatch.predict.columns.kernel import EncoderState
from isingwatch.predict.columns.layout import Layout, given_columns, lay_out
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.columns.splits import Method
from isingwatch.predict.phase import best_phase

FEWEST_ROWS = 96
"""Of a baseline that is taken over from elsewhere."""
_MOST_HELD_BACK = 128
"""The latest rows may hold a change that has not been found yet, and are not learned from."""
_REFERENCE_CELLS, _LONGEST_REFERENCE = 2**22, 16_384
_SMALLEST_SHARE, _NEARLY_FULL = 0.15, 0.8
_BYTES_PER_CELL = 150
_CYCLES_TO_ALIGN = 2


class BaselineState(TypedDict):
    encoder: EncoderState
    history: Stretch
    schedule: dict[str, int]
    layout: Layout | None
    reference: Stretch | None
    held_splits: EncoderState | None
    phase: int


class Baseline:
    def __init__(
        self,
        context: Context,
        pairs: Integers | None,
        spins: Spins | None,
        first_row: int,
        encoding: Json | None,
    ) -> None:
        """`spins` are training rows from just before `first_row`, and `encoding` how they were read."""
        settings, names = context.settings, context.names
        self._context, self._pairs = context, pairs
        self._signs_only = spins is not None or pairs is not None
        self.training_rows = max(settings.training_rows, 2 * (settings.period_rows or 0))
        self.encoder = (
            Encoder(names, settings, context.categories, context.workers)
            if encoding is None
            else fitted_encoder(names, settings, encoding, context.workers)
        )
        self.history = History(len(names), settings, first_row, context.workers)
        self.fewest_rows = min(self.training_rows, max(2 * FEWEST_ROWS, 2 * (settings.period_rows or 0)))
        """Of a baseline in place of another."""
        self.adopts_by_default = settings.adopt is None
        self.reference: Stretch | None = None
        """Rows that stand for the baseline, and are never learned again: the user's, or those `held`."""
        self._held_splits: EncoderState | None = None
        self.pool: Pool | None = None
        """Its rows, about the unit's own centres, are the reference."""
        self.side: ValueSide | None = None
        self.epoch: Epoch | None = None
        self._layout: Layout | None = None
        origin, ready = first_row, first_row + self.training_rows
        if spins is not None:
            self.history.restore(stretch_of(first_row, np.empty((0, len(names))), spins[-LONGEST_BASELINE:]))
            origin = self.history.spins.start
            ready = max(first_row, origin + min(self.training_rows, FEWEST_ROWS))
            if encoding is None:
                self.encoder.expect_spins()
        self.schedule = Schedule(origin, ready, ready, first_row, ready, ready)

    @property
    def held(self) -> Normal | None:
        return Normal(self.reference, self._held_splits) if self.reference and self._held_splits else None

    @property
    def has_reference(self) -> bool:
        """The user's own."""
        is_learned = self.pool is not None and not self.pool.is_reference
        return self.reference is not None and self._held_splits is None and not is_learned

    def hold(self, stop: int) -> None:
        """Keep to the rows before `stop` for as long as a change lasts, when the history would lose them."""
        if self.reference is None and (normal := self.normal(stop)):
            self.reference, self._held_splits = normal.rows, normal.splits

    def release(self) -> None:
        if held := self.held:
            self.reference = self._held_splits = None
            self.reinstate(held, self.schedule.first_start)

    def rows_to_keep(self, reference: Values) -> Floats:
        most = max(min(_REFERENCE_CELLS // reference.shape[1], _LONGEST_REFERENCE), self.history.raw_rows)
        return np.array(reference[-most:], float)

    def take_reference(self, raw: Floats, stop: int) -> None:
        """Learn once and for all from these rows, the last before `stop`. The watched ones begin at row 0."""
        columns = raw.shape[1]
        self.encoder.check_training(raw)
        spins = self.encoder.refit(
            raw, stop - len(raw), 0, np.ones(columns, np.bool_), np.empty((0, columns), np.int8)
        )
        self.encoder.forget_rows()
        self.reference = stretch_of(stop, raw[:0], spins)
        self._lay_out(raw, spins, stop)
        self.schedule = Schedule(0, 0, 0, 0, 0, 0)

    def await_pool(self, pool: Pool, ready: int) -> None:
        """In place of training. The rows before `ready` will give the unit's centres."""
        self.pool, self.schedule = pool, Schedule(0, ready, ready, 0, ready, ready)

    def join_pool(self, rows: Floats, own: Floats) -> None:
        """`rows` are the pool's, about the centres of the unit's `own`, which are the latest."""
        self.take_reference(rows, len(rows))
        self.watch_from(self.history.stop)
        self._centre(own, self.history.stop - len(own))

    def refit(self, open_since: int | None, frozen: list[int]) -> None:
        """Learn from the rows before `open_since`, the start of a change.

        The `frozen` columns keep their splits.
        """
        if self.reference is not None:
            now = self.history.stop
            if open_since is None and self._next_centring(now - 1) == now > self.schedule.first_start:
                # The later half may hold a change that has not been found yet.
                start = max(self.history.raw_start, 0)
                self._centre(self.history.raw.rows(start, (start + now) // 2), start)
            self._renew_reference()
            self.refit_by(self._next_centring(now))
            return
        history, schedule, now = self.history, self.schedule, self.history.stop
        is_routine = now == schedule.horizon and open_since is None and self._has_nothing_to_learn()
        if now - schedule.origin > history.longest_baseline:
            self.begin_at(now - history.longest_baseline)
        history.spins.forget_before(schedule.origin)
        self._encode_anew(whole=open_since is None, frozen=frozen)
        # A change that began inside a baseline which another change gave is part of it, for want of other
        # rows.
        start, fewest = max(schedule.origin, history.raw_start), min(self.training_rows, FEWEST_ROWS)
        enough = schedule.origin + max(self.training_rows // 2, fewest)
        stop = now if open_since is None else min(max(open_since, enough), now)
        held_back = min((stop - schedule.origin) // 8, _MOST_HELD_BACK, max(stop - start - fewest, 0))
        held_back *= schedule.first_start < stop == now
        if stop - start >= fewest or self._layout is None:
            raw = history.raw.rows(max(start, stop - history.rows_to_fit), stop - held_back)
            self._lay_out(raw, history.spins.rows(start, stop), stop - held_back, may_keep=is_routine)
        schedule.fitted_at = stop
        schedule.next_fit = schedule.horizon = now + min(now - schedule.origin, LONGEST_BASELINE)
        self.arm()

    def arm(self) -> None:
        assert self._layout is not None
        values, floor, self.epoch = self.epoch and self.epoch.values, self.schedule.first_start, None
        if not (values and values.is_as_new(self.side, floor)):
            # The old one's memory is freed first.
            values = None
            values = ValueDetector(self.side, self.history, floor) if self.side else None
        self.epoch = Epoch(
            self._context, self.history, self.schedule, self.encoder, self._layout, values, self._pairs
        )

    def begin_at(self, origin: int) -> None:
        schedule = self.schedule
        if self.reference is not None:
            self.reference, self._held_splits, origin = None, None, max(origin, schedule.fitted_at)
        schedule.origin, schedule.earliest_change = origin, max(schedule.earliest_change, origin + 1)
        schedule.first_start = min(
            max(schedule.first_start, origin + self.training_rows // 2), self.history.stop
        )

    def refit_by(self, row: float) -> None:
        self.schedule.next_fit = int(min(self.schedule.next_fit, max(row, self.history.stop)))

    def call_off_refit(self) -> None:
        """It may have been brought forward for an incident that is now over."""
        if self.epoch is not None and self.schedule.next_fit > self.history.stop:
            self.schedule.next_fit = self.schedule.horizon
            self.attend_to_columns()

    def attend_to_columns(self) -> None:
        """After a row on which one outgrew its split, went silent or came back."""
        schedule, encoder = self.schedule, self.encoder
        if self.epoch is None or self.reference is not None:
            return
        if np.any(~encoder.silent & ~self.epoch.layout["usable"]):
            self.refit_by(schedule.fitted_at + 16)
        elif encoder.stale.any() or np.any(encoder.silent == self.epoch.layout["usable"]):
            # Soon, but not at once, so that many columns share one refit.
            spacing = int(np.clip((schedule.fitted_at - schedule.origin) // 8, 16, 256))
            self.refit_by(max(self.history.stop + 12, schedule.fitted_at + spacing))

    def train_longer(self, needed: int) -> None:
        schedule, held, self.epoch = self.schedule, self.history.stop - self.schedule.origin, None
        schedule.next_fit = schedule.origin + max(needed, held + held // 8)
        schedule.earliest_change = schedule.first_start = schedule.next_fit

    def has_learned_from(self, row: int) -> bool:
        return self.reference is None and self.side is not None and self.side.baseline["stop"] > row

    def normal(self, stop: int) -> Normal | None:
        start = self.schedule.origin
        enough = stop - max(start, self.history.raw_start * (not self._signs_only)) >= self.fewest_rows
        enough &= self.reference is None
        return Normal(rows=self.history.stretch(start, stop), splits=self.encoder.state()) if enough else None

    def reinstate(self, normal: Normal, since: int) -> None:
        """The rows from `since` on are like these older ones again."""
        # The end of an adopted change may be dated before the rows that its baseline kept.
        since = max(since, self.history.whole_start)
        self.encoder.adopt_splits(normal.splits)
        self.schedule.origin = self.history.put_before(normal.rows, since)
        self.history.spins.rows(since, self.history.stop)[:] = self.encoder.again(
            self.history.raw.rows(since, self.history.stop), since
        )
        self.watch_from(since)

    def watch_from(self, row: int) -> None:
        self.schedule.first_start = self.schedule.earliest_change = max(row, self.schedule.first_start)

    def realign(self) -> bool:
        """Early on, a crossing may only show that the watched rows began elsewhere in the reference's
        cycle."""
        period, history = self._context.settings.period_rows, self.history
        if (
            self.reference is None
            or self.pool is not None
            or not period
            or history.stop > _CYCLES_TO_ALIGN * period
            or self.side is None
        ):
            return False
        saved = self.side.baseline
        rows = self.side.recent.quantities(0, history.stop)
        reference = self.side.model.predictor.quantities(
            np.vstack([np.full((SEAM, rows.shape[1]), np.nan), saved["raw"]])
        )
        phase = best_phase(reference, saved["stop"], rows, period, history.phase)
        if phase == history.phase:
            return False
        history.phase = phase
        self._renew_reference()
        return True

    def state(self) -> BaselineState:
        return {
            "encoder": self.encoder.state(),
            "history": self.history.stretch(self.history.spins.start, self.history.stop, whole=True),
            "schedule": asdict(self.schedule),
            "layout": self._layout if self.epoch else None,
            "reference": self.reference,
            "held_splits": self._held_splits,
            "phase": self.history.phase,
        }

    def restore(self, state: BaselineState, side: ValueSide | None) -> None:
        self.encoder.restore(state["encoder"])
        self.history.restore(state["history"])
        self.schedule, self._layout, self.side = Schedule(**state["schedule"]), state["layout"], side
        self.reference, self.history.phase, self.epoch = state["reference"], state["phase"], None
        self._held_splits = state["held_splits"]
        if self._layout is not None:
            self.arm()

    def _next_centring(self, row: int) -> float:
        return self.side.next_centring(row) if isinstance(self.side, PooledSide) else np.inf

    def _centre(self, rows: Floats, start: int) -> None:
        if self.pool is not None and self.side is not None:
            self.side.retire()
            self.side = PooledSide.centred_on(rows, start, self.side, self.pool)

    def _renew_reference(self) -> None:
        """Coins compare a window with all the rows before it, so only the latest watched rows may stay."""
        assert self.reference is not None
        history, schedule, now = self.history, self.schedule, self.history.stop
        rows = self.reference["spins"]["rows"]
        start = max(now - max(2 * LOOK_BACK, rows), history.whole_start, 0)
        schedule.origin = history.put_before(self.reference, start)
        schedule.fitted_at = schedule.origin + rows
        self.watch_from(start)
        # Rows that no window reaches would count as normal.
        history.spins.rows(start, schedule.first_start)[:] = 0
        schedule.next_fit = schedule.horizon = now + max(2 * LOOK_BACK, rows)
        self.arm()

    def _encode_anew(self, *, whole: bool, frozen: list[int]) -> None:
        """Learn again every split that can be learned from the whole baseline, and those that must be."""
        history, origin = self.history, self.schedule.origin
        first, now = history.raw_start, history.stop
        skip = max(origin - first, 0)
        columns = self.encoder.stale | (whole and first <= origin)
        columns[frozen] = False
        if columns.any() and now > first + skip:
            spins = self.encoder.refit(
                history.raw.rows(first, now),
                first,
                skip,
                columns,
                history.spins.rows(origin, first),
            )
            np.copyto(history.spins.rows(first + skip, now), spins[skip:], where=columns)

    def _has_nothing_to_learn(self) -> bool:
        """Whether the values' model has as many rows as it can have, and the latest are just like them."""
        if self.side is None or self.epoch is None or self.epoch.values is None:
            return False
        is_full = len(self.side.baseline["raw"]) >= _NEARLY_FULL * self.history.rows_to_fit
        # The limits for a column that roams hold only for about a baseline's length after its end.
        return is_full and not self.side.model.predictor.past.roams.any() and self.epoch.values.is_calm()

    def _lay_out(self, raw: Floats, spins: Spins, stop: int, *, may_keep: bool = False) -> None:
        context, old = self._context, self._layout
        layout = self._layout = lay_out(context, self.encoder, raw, spins, signs_only=self._signs_only)
        if may_keep and old is not None and np.array_equal([*old.values()], [*layout.values()]):  # type: ignore[arg-type]
            return
        if self.side is not None:
            self.side.retire()
        self.side = self.epoch = None
        if not layout["by_value"].any():
            return
        nodes = Nodes.of(layout["explaining"], layout["categories"])
        products = (
            int(layout["by_value"].sum()) * len(nodes) * 2 * (1 + lags_for(context.settings, len(nodes)))
        )
        require_memory(
            BYTES_PER_PRODUCT * products * (not context.workers.remote)
            + _BYTES_PER_CELL * len(raw) * len(nodes),
            len(nodes),
        )
        signs, values = (np.count_nonzero(layout["signs"]), np.count_nonzero(layout["by_value"]))
        share = np.clip(
            2 * values * len(nodes) / (2 * values * len(nodes) + signs**2),
            _SMALLEST_SHARE,
            1 - _SMALLEST_SHARE * (signs > 0),
        )
        stepped = self.encoder.numeric & (
            (self.encoder.methods == Method.INCREMENT) | (not context.settings.shifts)
        )
        baseline = ValueBaseline(
            raw=np.array(nodes.values(raw)),
            stop=stop,
            columns=nodes.columns,
            codes=nodes.codes,
            watched=layout["by_value"][nodes.columns],
            given=given_columns(context)[nodes.columns],
            stepped=stepped[nodes.columns],
            share=float(share),
        )
        self.side = ValueSide(baseline, context, self.history)
