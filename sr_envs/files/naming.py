"""What files call their columns and fields, and how their states get numbers."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sr_envs.checks import Array
from sr_envs.files.cells import factorise
from sr_envs.model.names import Names

# Three zeros are left out, as 1.000 may be a thousand.
_WHOLE_AS_FLOAT = re.compile(r"-?\d{1,15}(?:[.,](?:0|00|0{4,})|(?:[.,]\d+)?[eE][-+]\d\d?)")


def folded(name: str) -> str:
    """Return a name without its case, spaces and punctuation, but for the prime of s'."""
    return re.sub(r"[\W_]", "", re.sub("['’′]", "prime", name.casefold()))


def as_label(cell: str) -> str:
    """Return `cell`, with 1.0 as 1: programs write whole numbers both ways."""
    if _WHOLE_AS_FLOAT.fullmatch(cell) and (value := float(cell.replace(",", "."))) % 1 == 0:
        return str(int(value))
    return cell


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
        listed = given if isinstance(given, str) else list(given)
        names = Names(kind, len(listed), listed)
        reorders = not indices and not set(order).isdisjoint(names.labels)
        known, names = (names, names) if reorders else (known, Names(kind, len(order), listed))
    elif indices:
        names = Names(kind, len(order))
    return names, np.array([known.index(name) for name in found])[codes]


def refuse_near_misses(states: Names, left: Array, entered: Array) -> None:
    """Refuse `Rain` on one side and `rain` on the other, which would make two states of one."""
    is_left, is_entered = (np.bincount(side, minlength=states.size) > 0 for side in (left, entered))
    origins = {folded(states.label(s)): s for s in np.flatnonzero(is_left > is_entered).tolist()}
    for end in map(states.label, np.flatnonzero(is_entered > is_left).tolist()):
        if folded(end) and folded(end) in origins and not is_whole(end):
            origin = states.label(origins[folded(end)])
            raise ValueError(f"are {origin!r} and {end!r} one state? Spell them alike, or apart")
