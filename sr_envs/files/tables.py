"""Transition tables, labelled on both sides, on one or not at all."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from sr_envs.checks import Array
from sr_envs.files.cells import TOP_ROWS, Rows, factorise, is_number
from sr_envs.files.naming import as_label, folded, is_whole, number_names, refuse_near_misses
from sr_envs.files.request import Request
from sr_envs.model.mdp import MDP

MARGINS = {"all", "sum", "total", "totals", "grandtotal", "rowsum", "rowtotal", "columntotal"}
HINT = "If this is an edge list, head its columns from, to, probability"


def read_table(rows: Rows, request: Request) -> MDP:
    """Build the chain in a table. A state with a column but no row is terminal."""
    left, top, body = _take_labels(*_find_table(rows))
    values = request.probabilities(body.numbers(0.0, request.counts), body.cells)
    if request.order(2) != (0, 1):
        left, top, values = top, left, values.T
    listed = "labels" in request.options
    left, top, values = _without_margins(left, top, values, request.counts and not listed)
    by_case = {label.casefold(): label for label in left}
    if len(by_case) == len(left) and sorted(by_case) == sorted(map(str.casefold, top)):
        top = [by_case[label.casefold()] for label in top]
    numbered = _counted(left) or _counted(top)
    if left and top and set(left).isdisjoint(top) and not all(map(is_whole, left + top)):
        if not numbered:
            raise ValueError(f"the rows {left[:3]} and columns {top[:3]} share no label. {HINT}")
        left, top = ([], top) if _counted(left) else (left, [])
    elif numbered and len(left) == len(top) and set(left) != set(top) and not listed:
        raise ValueError(
            f"the rows are {left[:3]} and the columns {top[:3]}. If one side only numbers the "
            "lines, delete it; to align the two by label, list every state in labels="
        )
    if not (left and top):
        if len(values) != values.shape[1]:
            raise ValueError(
                f"the table is not square: {len(values)} rows of {values.shape[1]} numbers. Label "
                f"both its rows and its columns to have them aligned. {HINT}"
            )
        left = top = left or top or list(map(str, range(len(values))))
    first = top if set(left) < set(top) else left
    states, codes = number_names("state", first + left + top, request.options.get("labels"))
    row, column = np.split(codes[len(first) :], [len(left)])
    if not listed:
        refuse_near_misses(states, row, column)
    i, j = values.nonzero()
    P = sparse.coo_array((values[i, j], (row[i], column[j])), shape=(states.size, states.size))
    terminal = states.mask(request.options.get("terminal")) | ~np.isin(range(states.size), row)
    return request.build(P, labels=states.given, terminal=terminal)


def _without_margins(
    left: list[str], top: list[str], values: Array, suspicious: bool
) -> tuple[list[str], list[str], Array]:
    """Drop a last row and column of totals. Among counts, no row's sum would give them away."""
    sums = values[:, :-1].sum(axis=1)
    if top and folded(top[-1]) in MARGINS and np.allclose(sums, values[:, -1], rtol=0.02):
        top, values = top[:-1], values[:, :-1]
    elif suspicious and len(top) > 3 and np.array_equal(sums, values[:, -1]):
        raise ValueError(
            f"the column {top[-1]!r} is the sum of the others. Call it Total; or, if it is a "
            "state, list every state in labels="
        )
    is_state = left and (left[-1] in top if top else len(values) == values.shape[1])
    if left and folded(left[-1]) in MARGINS and not is_state:
        left, values = left[:-1], values[:-1]
    return left, top, values


def _find_table(rows: Rows) -> tuple[list[str], Rows]:
    """Return the header, if it is in words, and the rows below it, without titles and notes."""
    filled = rows.cells != ""
    counts, extents = filled.sum(axis=1), filled.shape[1] - filled[:, ::-1].argmax(axis=1)
    leading = rows.cells[np.arange(len(counts)), filled.argmax(axis=1)]
    data = [i for i, row in enumerate(rows.cells[:TOP_ROWS]) if _is_data(row[row != ""].tolist())]
    data = data or [i for i, row in enumerate(rows.cells[:TOP_ROWS]) if any(map(is_number, row))]
    if not data:
        raise ValueError(f"it holds no rows of numbers. {HINT}; separator= names the separator")
    margin, width = filled[data].argmax(axis=1).min(), extents[data].max()
    # A row such as "Year, 2017" stops short of the last column.
    start = next(i for i in data if extents[i] == width or is_number(leading[i]))
    above = [
        i
        for i in range(start)
        if i not in data
        and counts[i] >= max(2, width - margin - 1)
        and extents[i] <= rows.lengths[start]
    ]
    # A first row with "n/a" in it is in words too, but its label stands in the row above.
    while above[1:] and leading[above[-1]] in rows.cells[above[-2], 1:]:
        above.pop()
    kept = np.arange(len(counts)) >= (above[-1] if above else start)
    for i in np.flatnonzero(kept & (counts == 1)):
        # One cell of words is a note; with as many numbers as a row, it is a row badly split.
        figures = len(re.findall(r"\b\d[\d.]*", leading[i]))
        kept[i] = is_number(leading[i]) or figures >= max(2, width - margin - 1)
    used = filled[kept].any(axis=0)
    rows = rows[kept, used]
    body = rows[1:] if above or rows.lengths[0] == rows.lengths[-1] - 1 else rows
    if (short := body.lengths <= np.flatnonzero(used)[-1]).any():
        odd = np.flatnonzero(short if short.mean() <= 0.5 or short.all() else ~short)[0]
        raise ValueError(
            f"the table is ragged: line {body.lines[odd]} has {body.lengths[odd]} cells, unlike "
            "the others. If they were split wrongly, pass separator="
        )
    if body is rows:
        return [], body
    header = rows.cells[0].tolist()
    # R leaves out the corner cell, and so does any table that is laid out with spaces.
    if rows.lengths[0] < body.lengths[0] and not header[-1]:
        header = ["", *header[:-1]]
    return header, body


def _is_data(cells: list[str]) -> bool:
    """Tell whether a row's filled cells cannot be a header in words."""
    numbers = [cell for cell in cells if is_number(cell)]
    if len(set(numbers)) < len(numbers) or not all(is_whole(as_label(x)) for x in numbers):
        return True
    return bool(numbers) and all(cell == "-" or is_number(cell) for cell in cells[1:])


def _take_labels(header: list[str], body: Rows) -> tuple[list[str], list[str], Rows]:
    """Return the labels of the rows and of the columns, either of them empty, and the rest."""
    top, left = (list(map(as_label, cells)) for cells in (header, body.cells[:, 0]))
    height, width = body.cells.shape
    if not top and height > 1:
        first = list(map(as_label, body.cells[0]))
        # A header of numbers: from, 0, 1. But "a, 0, 1" over "b, 1, 0" is a state's row.
        cornered = (
            not is_number(first[0])
            and len(set(first)) == width
            and _are_labels(first[1:], left)
            and _are_labels(left[1:], first)
            and (_counted(first[1:]) or not set(first).isdisjoint(left[1:]))
            and (not first[0] or height == width or any(map(is_number, left)))
        )
        if cornered or (height == width + 1 and _ascending(first)):
            top, left, body, height = first, left[1:], body[1:], height - 1
    if any(x and x in top and not is_number(x) for x in left):
        body[:, :1].refuse(body.cells[:, :1] == "", "stands where the row's label should")
        has_left = True
    elif not _are_labels(left, top):
        has_left = False
    elif not all(map(is_number, left)):
        has_left = True
    elif top:
        has_left = height != width or not top[0] or (not is_number(top[0]) and is_number(top[-1]))
    else:
        has_left = width == height + 1 and _ascending(left)
    if has_left:
        top, codes = top[1:], factorise(left)[1]
        body[:, :1].refuse(
            (codes != np.arange(height))[:, None],
            f"labels a second row. Are two tables stacked? Keep one to a file. {HINT}",
        )
    if "" in top or len(set(top)) < len(top):
        raise ValueError(f"the header {top[:20]} has an empty or repeated label")
    return (left, top, body[:, 1:]) if has_left else ([], top, body)


def _are_labels(cells: Sequence[str], other_side: Sequence[str]) -> bool:
    shared = set(other_side)
    return all(
        x not in ("", "-") and (is_whole(x) or not is_number(x) or x in shared) for x in cells
    )


def _ascending(labels: list[str]) -> bool:
    return all(map(is_whole, labels)) and labels == sorted(set(labels), key=int)


def _counted(labels: list[str]) -> bool:
    return any(labels == [str(i + first) for i in range(len(labels))] for first in (0, 1))
