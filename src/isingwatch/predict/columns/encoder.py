"""Turning a table's columns into spins, with splits that are learned and learned again."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags, Floats, Integers, Json, Spins, Values
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.core.words import list_names
from isingwatch.core.workers import HERE, Workers
from isingwatch.predict.columns import kernel as table
from isingwatch.predict.columns.kernel import NEVER, EncoderState, encode_again
from isingwatch.predict.columns.relearning import Block, Lesson, relearn
from isingwatch.predict.columns.splits import (
    BY_NAME,
    NUMERIC,
    WORDS,
    Method,
    is_one_of,
    refuse_huge_units,
    refuse_roll_call,
    refuse_shared_codes,
)

_CELLS_IN_A_BLOCK, _FEWEST_IN_A_BLOCK = 2**18, 32
_CELLS_FOR_A_THREAD = 2**18
_COLUMNS_TO_SEE_CODES = 256


class Encoder:
    """Each column's split, and what it needs to know of the rows before the next."""

    def __init__(
        self,
        names: Sequence[Node],
        settings: Settings,
        categories: Callable[[], Collection[int]] = tuple,
        workers: Workers = HERE,
    ) -> None:
        self._names, self._categories = names, categories
        self._settings, self._workers = settings, workers.local
        self._numbers = np.zeros((4, len(names)))
        self._numbers[table.PREVIOUS] = np.nan
        self._counts = np.zeros((7, len(names)), np.int64)
        self._counts[[table.PATIENCE, table.SILENCE_LIMIT, table.STUCK_LIMIT]] = NEVER
        self._cycle = np.zeros((settings.period_rows or 1, len(names)))
        self._by_column = _overrides(names, settings)

    @property
    def methods(self) -> Integers:
        return np.array(self._counts[table.METHOD])

    @property
    def numeric(self) -> Flags:
        """The columns of numbers for which the user chose no reading."""
        numeric = is_one_of(self.methods, NUMERIC) & (
            not isinstance(self._settings.encode, str) or self._settings.encode == "auto"
        )
        numeric[list(self._by_column)] = False
        return numeric

    @property
    def lows(self) -> Floats:
        return np.array(self._numbers[table.LOW])

    @property
    def category_counts(self) -> Integers:
        return np.where(self.methods == Method.CATEGORY, self._numbers[table.HIGH] + 1, 0).astype(np.int64)

    @property
    def stale(self) -> Flags:
        """The columns that have outgrown their split."""
        return np.asarray(self._counts[table.PATIENCE] <= 0)

    @property
    def silent(self) -> Flags:
        return table.silent(self._counts)

    @property
    def silent_for(self) -> Integers:
        return np.array(self._counts[table.SILENT_FOR])

    @property
    def stuck(self) -> Flags:
        return table.stuck(self._counts)

    def expect_spins(self) -> None:
        """Read every column as -1/+1 or 0/1, without training."""
        self._numbers[[table.CUT, table.LOW, table.HIGH]] = [[0], [-1], [1]]
        self._counts[table.METHOD] = Method.TWO_VALUED

    def check_training(self, values: Values) -> None:
        refuse_huge_units(values, self._names)
        if self._settings.encode == "auto" and not self._settings.up:
            plain = np.setdiff1d(np.arange(values.shape[1]), list(self._categories()))
            refuse_shared_codes(values[:, plain[:: len(plain) // _COLUMNS_TO_SEE_CODES + 1]])
        for column in self._categories():
            refuse_roll_call(values[:, column], self._names[column])

    def encode(self, values: Values, first_row: int) -> tuple[Spins, bool]:
        """The spins, cut short after a row on which a column's health changed, and whether one did."""
        threads = min(self._workers.threads, values.size // _CELLS_FOR_A_THREAD, values.shape[1])
        if threads > 1 and (spins := self._encode_in_parts(values, first_row, threads)) is not None:
            return spins, False
        return table.encode(values, first_row, self._numbers, self._counts, self._cycle)

    def _encode_in_parts(self, values: Values, first_row: int, count: int) -> Spins | None:
        """None, with nothing changed, if a column needs attention: all must then stop on that row."""
        spins = np.empty(values.shape, np.int8)

        def encode_part(row: int, block: slice) -> EncoderState | None:
            state = table.copied(self._state_of(block))
            own, attention = table.encode(values[:, block], row, **state)
            spins[: len(own), block] = own
            return None if attention else state

        width = -(-values.shape[1] // count)
        blocks = [slice(start, start + width) for start in range(0, values.shape[1], width)]
        states = [state for state in self._workers.map(encode_part, first_row, blocks) if state]
        if len(states) < len(blocks):
            return None
        self._numbers = np.hstack([state["numbers"] for state in states])
        self._counts = np.hstack([state["counts"] for state in states])
        return spins

    def _state_of(self, block: slice) -> EncoderState:
        return {
            "numbers": self._numbers[:, block],
            "counts": self._counts[:, block],
            "cycle": self._cycle[:, block],
        }

    def pass_over(self, values: Values, first_row: int) -> tuple[Spins, bool]:
        """In place of `encode`, for rows that stand for a gap in time."""
        self.forget_rows()
        return np.zeros(values.shape, np.int8), False

    def bookmark(self) -> tuple[Floats, Integers]:
        return self._numbers.copy(), self._counts.copy()

    def rewind(self, bookmark: tuple[Floats, Integers]) -> None:
        self._numbers, self._counts = bookmark

    def refit(self, raw: Floats, first_row: int, skip: int, columns: Flags, older: Spins) -> Spins:
        """Learn the splits of `columns` from `raw[skip:]`, and return all of `raw` encoded anew.

        `raw` must end with the latest row. `older`, the spins of earlier rows, is brought into line.
        """
        width = max(_CELLS_IN_A_BLOCK // max(len(raw), 1), _FEWEST_IN_A_BLOCK)
        blocks = [slice(start, start + width) for start in range(0, len(columns), width)]
        pieces = [self._block(block, raw, columns, older) for block in blocks]
        lesson = Lesson(self._settings, first_row, skip, ~np.isnan(np.fmax.reduce(raw[skip:], axis=1)))
        spins = np.empty(raw.shape, np.int8)
        for block, (state, own, translated) in zip(
            blocks, self._workers.map(relearn, lesson, pieces), strict=True
        ):
            self._numbers[:, block], self._counts[:, block] = state["numbers"], state["counts"]
            self._cycle[:, block], spins[:, block], older[:, block] = state["cycle"], own, translated
        return spins

    def _block(self, block: slice, raw: Floats, wanted: Flags, older: Spins) -> Block:
        own = range(len(wanted))[block]
        return Block(
            self._state_of(block),
            raw[:, block],
            wanted[block],
            older[:, block],
            {column - own.start for column in self._categories() if column in own},
            {column - own.start: method for column, method in self._by_column.items() if column in own},
        )

    def describe(self, by_value: Flags) -> list[str]:
        """`by_value` are the columns whose spins are not what is watched."""
        methods = self.methods
        words = [WORDS[Method(method)] for method in methods]
        for column in np.flatnonzero(by_value):
            words[column] = (
                "running totals, watched by their steps"
                if methods[column] == Method.INCREMENT
                else "watched by their values"
            )
        groups = {
            text: [name for name, own in zip(self._names, words, strict=True) if own == text]
            for text in dict.fromkeys(words)
        }
        return [
            f"{len(names):,} of {len(self._names):,} columns {text}: {list_names(names)}."
            for text, names in groups.items()
        ]

    def state(self) -> EncoderState:
        return {"numbers": self._numbers.copy(), "counts": self._counts.copy(), "cycle": self._cycle.copy()}

    def restore(self, state: EncoderState) -> None:
        own = table.copied(state)
        self._numbers, self._counts, self._cycle = own["numbers"], own["counts"], own["cycle"]

    def again(self, raw: Floats, first_row: int) -> Spins:
        return encode_again(self.state(), raw, first_row)

    def forget_rows(self) -> None:
        """The next rows do not follow on from those that it has learned from."""
        self._numbers[table.PREVIOUS] = np.nan

    def adopt_splits(self, state: EncoderState) -> None:
        """Go back to earlier splits, and keep what is known of the latest rows."""
        self._numbers[: table.PREVIOUS] = state["numbers"][: table.PREVIOUS]
        self._counts[: table.SILENT_FOR] = state["counts"][: table.SILENT_FOR]
        self._cycle = np.array(state["cycle"])


def _overrides(names: Sequence[Node], settings: Settings) -> dict[int, Method]:
    if isinstance(settings.encode, str):
        return {}
    positions = {str(name): column for column, name in enumerate(names)}
    for name in settings.encode:
        if str(name) not in positions:
            raise InputError(f"encode names the column {name!r}, which is not among {list_names(names)}")
    return {positions[str(name)]: BY_NAME[way] for name, way in settings.encode.items() if way != "auto"}


def fit_encoding(values: Values, names: Sequence[Node], settings: Settings) -> tuple[Spins, Json]:
    """Encode a whole table, and describe in JSON values how further rows are to be encoded."""
    encoder = Encoder(names, settings)
    encoder.check_training(values)
    nothing = np.empty((0, len(names)), np.int8)
    spins = encoder.refit(np.asarray(values, float), 0, 0, np.ones(len(names), np.bool_), nothing)
    state = encoder.state()
    # The rows watched later need not follow on from these.
    numbers = state["numbers"][: table.PREVIOUS]
    return spins, {
        "numbers": numbers.tolist(),
        "counts": state["counts"].tolist(),
        "cycle": state["cycle"].tolist(),
    }


def fitted_encoder(
    names: Sequence[Node], settings: Settings, fitted: Json, workers: Workers = HERE
) -> Encoder:
    encoder = Encoder(names, settings, workers=workers)
    if len(fitted["cycle"]) != (settings.period_rows or 1):
        raise InputError("period must be the one that the model was fitted with")
    numbers = np.array([*fitted["numbers"], [np.nan] * len(names)])
    encoder.restore({"numbers": numbers, "counts": fitted["counts"], "cycle": fitted["cycle"]})
    return encoder
