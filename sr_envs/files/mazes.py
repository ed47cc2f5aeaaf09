"""Mazes drawn in text files: ours, FrozenLake's and MovingAI's."""

from __future__ import annotations

import re
from typing import Any

from sr_envs.files.cells import is_number
from sr_envs.files.request import Request, keywords
from sr_envs.model.grid import SYMBOLS
from sr_envs.model.mdp import MDP

MOVINGAI = re.compile(r"\s*type[ \t]+\w+\s+(?=height|width)", re.IGNORECASE)
TERRAIN = {**dict.fromkeys(".GS", "."), **dict.fromkeys("@OTW", "#")}


def is_drawing(text: str) -> bool:
    """Tell a maze, even one with wrong characters in it, from a table."""
    words = text[:100_000].split()
    marks = "".join(words)
    if re.search(r"[,;]", marks) or any(len(word) > 3 and is_number(word) for word in words):
        return False
    drawn = sum(marks.count(symbol) for symbol in SYMBOLS if not symbol.isdigit())
    if len(words) == len(re.findall(r"\S.*", text[:100_000])):
        return not all(map(is_number, words))
    return drawn > len(marks) / 2 and not any(len(word) > 1 and is_number(word) for word in words)


def read_drawing(layout: Any, request: Request) -> MDP:
    """Build the maze of a drawing in our symbols, of which FrozenLake's are four."""
    request.allow("a maze", keywords(MDP.from_layout))
    return MDP.from_layout(layout, **request.options)


def read_movingai(text: str, request: Request) -> MDP:
    """Build the maze of a MovingAI map, in which `S` and `G` are only kinds of ground."""
    *header, drawing = text.split(maxsplit=7)
    fields = dict(zip(map(str.lower, header[::2]), header[1::2], strict=False))
    if len(header) != 7 or header[6].lower() != "map":
        raise ValueError("a MovingAI map begins with the lines type, height, width and map")
    if unknown := set(drawing).difference(TERRAIN, " \t\n"):
        raise ValueError(f"{min(unknown)!r} is not a MovingAI terrain: {''.join(TERRAIN)}")
    rows = drawing.translate(str.maketrans(TERRAIN)).split()
    if (str(len(rows)), str(len(rows[0]))) != (fields.get("height"), fields.get("width")):
        raise ValueError(
            f"its header claims {fields.get('height')} rows of {fields.get('width')} cells, but "
            f"it has {len(rows)} rows, the first of {len(rows[0])}"
        )
    return read_drawing(rows, request)
