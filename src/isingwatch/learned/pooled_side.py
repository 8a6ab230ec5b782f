"""One model of a pool's numeric columns, which each unit sees from its own centres."""

import math
from copy import copy
from dataclasses import replace
from functools import cached_property
from threading import Lock
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.settings import ROWS_TO_JOIN_A_POOL
from isingwatch.core.watcher import Context
from isingwatch.detect.history import History
from isingwatch.detect.values.features.family import CLIP
from isingwatch.detect.values.model import ValueBaseline, ValueModel
from isingwatch.detect.values.side import ValueSide
from isingwatch.learned.pool import Pool
from isingwatch.predict import robust
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.views import Predictor, View

_GROWTH, _ENOUGH_ROWS = 4, 512
"""An offset is taken again each time that the unit's rows have grown so much, until it rests on enough."""
_BLOCKS_IN_A_MEMBER, _SHORTEST_BLOCK = 8, 5
_LIKE_A_WALK = 0.6
"""Of a block's length. A random walk's memory is about the whole of it."""

_FITTING = Lock()
_MODELS: WeakKeyDictionary[Pool, dict[Any, ValueModel]] = WeakKeyDictionary()


class PooledBaseline(ValueBaseline):
    """Its `raw` has no rows: the pool's are saved once for all units."""

    centres: Floats
    """The unit's own, for each of the pool's columns."""
    rows: int
    """How many they were taken from."""


class PooledSide(ValueSide):
    baseline: PooledBaseline

    def __init__(self, baseline: ValueBaseline, context: Context, history: History, pool: Pool) -> None:
        super().__init__(baseline, context, history)
        self._pool = pool

    @classmethod
    def centred_on(cls, rows: Floats, first_row: int, like: ValueSide, pool: Pool) -> "PooledSide":
        """With the columns of a side `like` it, and the centres of these rows."""
        own = {
            "raw": like.baseline["raw"][:0].copy(),
            "centres": pool.centres_of(rows, first_row),
            "rows": max(int((rows == rows).any(axis=1).sum()), 1),
        }
        return cls(cast(PooledBaseline, like.baseline | own), like._context, like.history, pool)

    def next_centring(self, row: int) -> float:
        """The first row after this one at which the earlier half of the rows gives better centres."""
        due = ROWS_TO_JOIN_A_POOL
        while due <= max(row, 2 * self.baseline["rows"]):
            due *= _GROWTH
        return due if self.baseline["rows"] < _ENOUGH_ROWS else math.inf

    @cached_property
    def model(self) -> ValueModel:
        model = copy(self._shared_model())
        predictor = model.predictor = copy(model.predictor)
        offsets = (self.baseline["centres"] - self._pool.centres)[model.columns]
        predictor.centres = predictor.centres + offsets * ~predictor.roles.stepped
        return model

    def _shared_model(self) -> ValueModel:
        """Both numbers are rounded, on the safe side, so that a few models serve all."""
        own, settings = cast(dict[str, Any], self.baseline), self._context.settings
        rows, arl = (
            int(2 ** (int(4 * math.log2(own["rows"])) / 4)),
            2.0 ** math.ceil(math.log2(settings.target_arl)),
        )
        settings = settings if settings.threshold else replace(settings, arl=arl)
        layout = own["share"], *(own[name].tobytes() for name in ("columns", "codes", "watched", "stepped"))
        pool = self._pool

        def fitted(baseline: ValueBaseline) -> ValueModel:
            return ValueModel(
                baseline, settings, self.workers, lambda predictor: _doubt(predictor, pool, rows, arl)
            )

        with _FITTING:
            models = _MODELS.setdefault(pool, {})
            if layout not in models:
                raw = np.array(Nodes(own["columns"], own["codes"]).values(pool.centred + pool.centres))
                model = fitted(cast(ValueBaseline, own | {"raw": raw}))
                # Members' centres hide how far so slow a column goes, so only its steps can be judged.
                memory, block = _memory(model.predictor, pool)
                is_slow = (memory[View.VALUE] > _LIKE_A_WALK * block) & ~own["stepped"] & own["watched"]
                if is_slow.any():
                    model = fitted(cast(ValueBaseline, model.saved | {"stepped": own["stepped"] | is_slow}))
                models[layout] = models[layout, rows, arl] = model
            if (layout, rows, arl) not in models:
                models[layout, rows, arl] = fitted(models[layout].saved)
            return models[layout, rows, arl]


def side_of(saved: ValueBaseline, context: Context, history: History, pool: Pool | None) -> ValueSide:
    if pool is None or "centres" not in saved:
        return ValueSide(saved, context, history)
    return PooledSide(saved, context, history, pool)


def _doubt(predictor: Predictor, pool: Pool, rows: int, arl: float) -> Floats:
    """View x column, in spreads: the error of an offset from so many rows that is not passed in `arl`."""
    memory, _ = _memory(predictor, pool)
    score = math.sqrt(2 * math.log(math.e + arl * memory.size / rows))
    return np.asarray(score * np.sqrt(np.minimum(memory / rows, 1)) * ~predictor.roles.stepped)


def _memory(predictor: Predictor, pool: Pool) -> tuple[Floats, int]:
    """View x column: how many rows count as one, by the means of blocks within members. And their length."""
    members = [predictor.baseline[start:stop].clip(-CLIP, CLIP) for start, stop in pool.members]
    counts = [int((rows == rows).any(axis=(1, 2)).sum()) for rows in members]
    block = max(int(np.median(counts)) // _BLOCKS_IN_A_MEMBER, _SHORTEST_BLOCK)
    squares, freedom = np.zeros((2, *predictor.offsets.shape))
    for rows in members:
        rows = rows - robust.means(rows)
        blocks = rows[len(rows) % block :].reshape(-1, block, *rows.shape[1:])
        seen = (blocks == blocks).sum(axis=1)
        squares += (np.nansum(blocks, axis=1) ** 2 / np.maximum(seen, 1)).sum(axis=0)
        freedom += np.maximum((seen > 0).sum(axis=0) - 1, 0)
    return np.maximum(squares / np.maximum(freedom, 1), 1), block
