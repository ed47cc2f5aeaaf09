"""What files call their columns and fields, and how their states get numbers."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from sr_envs.checks import Array
from sr_envs.files.cells import factorise, is_number
from sr_envs.model.names import Names

# Three zeros are left out, as 1.000 may be a thousand.
_WHOLE_AS_FLOAT = re.compile(r"-?\d{1,15}(?:[.,](?:0|00|0{4,})|(?:[.,]\d+)?[eE][-+]\d\d?)")
# No-break and ideographic spaces, and the full-width forms of ASCII.
_PLAIN = {0xA0: 32, 0x202F: 32, 0x3000: 32, **{code + 0xFEE0: code for code in range(33, 127)}}


def folded(name: str) -> str:
    """Return a name without its case, spaces and punctuation, but for the prime of s'."""
    return re.sub(r"[\W_]", "", re.sub("['’′]", "prime", name.casefold()))


def as_label(cell: str) -> str:
    """Return `cell` without what only looks alike: 1.0 is 1, and a no-break space is a space."""
    if _WHOLE_AS_FLOAT.fullmatch(cell) and (value := float(cell.replace(",", "."))) % 1 == 0:
        return str(int(value))
    return cell if cell.isascii() else cell.translate(_PLAIN)


def is_whole(label: str) -> bool:
    """Tell whether `label` is a whole number."""
    return label.removeprefix("-").isdecimal() and len(label) < 100


def find_roles(names: Sequence[str], spellings: dict[str, str]) -> dict[str, int]:
    """Return the place in `names` of each role, given each role's folded spellings."""
    meaning = {word: role for role, words in spellings.items() for word in words.split()}
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        if (role := meaning.get(folded(name))) and places.setdefault(role, place) != place:
            raise ValueError(f"{names[places[role]]!r} and {name!r} both give {role!r}: keep one")
    # Unknown names are passed over, so a slip of the pen would drop the rewards without a word.
    missing = [role for role in spellings if role not in places]
    for name in names[:1000]:
        near = difflib.get_close_matches(folded(name), missing, 1, 0.82)
        if near and folded(name) not in meaning:
            raise ValueError(f"is {name!r} meant as {near[0]!r}? Rename it, either way")
    return places


def number_names(
    kind: str, cells: Sequence[str], given: Iterable[Any] | None
) -> tuple[Names, Array]:
    """Return the states or actions that `cells` name, and the index of each cell.

    Whole numbers go in ascending order, and other names in order of appearance. The user's `given`
    labels set the order if they use the file's names, and otherwise replace them.
    """
    distinct, codes = factorise(cells)
    found = list(map(as_label, distinct))
    order = list(dict.fromkeys(found))
    if all(map(is_whole, order)):
        order.sort(key=int)
    indices = order == list(map(str, range(len(order))))
    known = names = Names(kind, len(order), order)
    if given is not None:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise ValueError(f"{kind} labels must be a list, not {given!r}")
        listed = list(given)
        names = Names(kind, len(listed), listed)
        reorders = not indices and not set(order).isdisjoint(names.labels)
        known, names = (names, names) if reorders else (known, Names(kind, len(order), listed))
    elif indices:
        names = Names(kind, len(order))
    return names, np.array([known.index(name) for name in found])[codes]


def refuse_near_misses(states: Names, left: Array, entered: Array) -> None:
    """Refuse a state that is only left or only entered, if it may be another one misspelt."""
    is_left, is_entered = (np.bincount(side, minlength=states.size) > 0 for side in (left, entered))
    lone = [states.label(s) for s in np.flatnonzero(is_left != is_entered).tolist()]
    if not (lone and states.given):
        return
    # R turns AA+ into AA. in a header only, so punctuation is suspect between two lone states.
    origins = [states.label(s) for s in np.flatnonzero(is_left > is_entered).tolist()]
    dotted = [name for name in lone if "." in name and not is_number(name)]
    for suspects, others, fold in (
        (lone, states.labels, lambda name: "".join(name.casefold().split()).rstrip(".\0")),
        (dotted, origins, folded),
    ):
        alike = defaultdict(list)
        for name in others:
            alike[fold(name)].append(name)
        for name in suspects:
            _refuse_twins(name, [other for other in alike[fold(name)] if other != name])
    # NREM that is never left, beside Non-REM that is never entered. Numbers tell states apart.
    ends = [name for name in lone[:200] if name not in origins[:200]]
    for name in origins[:200]:
        alike_numbers = [end for end in ends if re.findall(r"\d+", end) == re.findall(r"\d+", name)]
        similar = (
            e
            for e in alike_numbers
            if SequenceMatcher(None, folded(e), folded(name)).ratio() >= 0.8
        )
        _refuse_twins(name, [end for end in similar if len(end) > 3 and end[-1] == name[-1]])


def _refuse_twins(name: str, twins: list[str]) -> None:
    if twins:
        raise ValueError(
            f"are {name!r} and {twins[0]!r} one state? If they are two, list every state in labels="
        )
