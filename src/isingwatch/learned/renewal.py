"""A saved watcher with more columns, or with new ones in the places of old ones."""

from typing import Any

import numpy as np

from isingwatch.core.arrays import Json, Saved, Values
from isingwatch.learned.guarding import renewed_guarding
from isingwatch.learned.scoring import renewed_scorer
from isingwatch.predict.columns.kernel import PATIENCE
from isingwatch.predict.columns.relearning import FEWEST_VALUES


def renewed(state: Saved, unused: Saved, fresh: list[int]) -> Json:
    """`unused` is the state of a watcher that has the new columns and has read nothing."""
    old: Any = state
    new: Any = unused
    baseline, blank = old["baseline"], new["baseline"]["encoder"]
    width = len(new["health"]["unwell"])
    if old["armed_at"] is not None:
        # No training is under way that would learn them.
        blank["counts"][PATIENCE] = FEWEST_VALUES

    def columns(array: Values, fill: Any) -> Values:
        result = np.array(np.broadcast_to(fill, (*array.shape[:-1], width)), array.dtype)
        kept = np.setdiff1d(np.arange(array.shape[-1]), fresh)
        result[..., kept] = array[..., kept]
        return result

    def splits(saved: Json) -> Json:
        return {name: columns(array, blank[name]) for name, array in saved.items()}

    def stretch(saved: Json) -> Json:
        spins, kept = saved["spins"], ~np.isin(saved["coded"], fresh)
        return saved | {
            "raw": columns(saved["raw"], np.nan),
            "spins": spins | {name: columns(spins[name], 0) for name in ("ups", "valid")},
            "coded": saved["coded"][kept],
            "codes": saved["codes"][:, kept],
        }

    def incident(saved: Json) -> Json:
        normal = saved["normal"]
        return saved | {
            "normal": normal and {"rows": stretch(normal["rows"]), "splits": splits(normal["splits"])}
        }

    layout = baseline["layout"] and {
        name: columns(each, name == "usable") for name, each in baseline["layout"].items()
    }
    incidents = [each for each in old["incidents"] if not set(each["columns"] or [-1]) <= set(fresh)]
    return dict(state) | {
        "baseline": baseline
        | {
            "encoder": splits(baseline["encoder"]),
            "history": stretch(baseline["history"]),
            "reference": baseline["reference"] and stretch(baseline["reference"]),
            "held_splits": baseline["held_splits"] and splits(baseline["held_splits"]),
            "layout": layout,
        },
        "incidents": list(map(incident, incidents)),
        "guarding": old["guarding"] and renewed_guarding(old["guarding"], width, fresh),
        "scorer": old["scorer"] and renewed_scorer(old["scorer"], width, fresh),
        "health": old["health"]
        | {name: columns(old["health"][name], 0) for name in ("unwell", "richest", "excused")},
    }
