"""Long names, shortened so that they can still be told apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

_WORD = re.compile(r"[^\W_]+|.", re.DOTALL)
_LENGTHS = 28, 20, 16, 13
_ANOTHER_WORD, _THE_END = 3, 4
"""In letters: how much further away a letter counts for being in another word, or near only the end."""


def spellings(names: Sequence[str]) -> list[list[str]]:
    """For each name: itself, and then shorter and shorter forms."""
    shorter = [short_names(names, most) for most in _LENGTHS]
    return [list(dict.fromkeys(each)) for each in zip(names, *shorter, strict=True)]


def short_names(names: Sequence[str], most: int) -> list[str]:
    """Of at most `most` letters. Each keeps what lies around the places where it parts from the others."""
    following = defaultdict(set)
    for name in names:
        for place in range(len(name) + 1):
            following[name[:place]].add(name[place : place + 1])
    found = [
        _shortened(name, [place for place in range(len(name)) if len(following[name[:place]]) > 1], most)
        for name in names
    ]
    # Names that part in more places than there is room for are told apart by their numbers.
    times = Counter(found)
    for index, name in enumerate(found):
        if times[name] > 1:
            number = f" #{index + 1}"
            found[index] = name[: most - len(number)] + number
    return found


def _shortened(name: str, forks: list[int], most: int) -> str:
    if len(name) <= most:
        return name
    words = [number for number, word in enumerate(_WORD.findall(name)) for _ in word]

    def remoteness(place: int) -> float:
        distances = [abs(place - fork) / 2 + _ANOTHER_WORD * (words[place] != words[fork]) for fork in forks]
        return min([*distances, _THE_END + (len(name) - place) / 2])

    kept, text = [False] * len(name), "…"
    for place in sorted(range(len(name)), key=lambda place: (remoteness(place), -place))[:most]:
        kept[place] = True
        longer = re.sub("\0+", "…", "".join(c if keep else "\0" for c, keep in zip(name, kept, strict=True)))
        if len(longer) <= most:
            text = longer
        else:
            kept[place] = False
    return text
