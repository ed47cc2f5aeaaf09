"""A user's table of behaviour as columns with our names. Nothing here knows of worlds."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sr_envs.checks import one_of
from sr_envs.files.cells import TOP_ROWS, Rows, read_rows
from sr_envs.files.edges import TRUTH
from sr_envs.files.naming import as_label, find_roles, folded

SPELLINGS = {
    "subject": "subject subjectid subj subjid sub participant participantid ppt pid id "
    "animal animalid mouse mouseid rat ratid monkey",
    "block": "block blockid blocknumber session phase",
    "world": "world",
    "episode": "episode episodeid episodenumber trial trialid trialnumber trialindex",
    "state": "state s from currentstate position location",
    "action": "action a choice response",
    "next_state": "nextstate snext sprime to newstate",
    "reward": "reward r rewarded payoff points",
    "forced": "forced isforced observed passive trialtype",
}
GROUPS = ("subject", "block", "world", "episode")
MOVE = ("state", "action", "next_state")
MISSING = ("", "-", ".", "na", "n/a", "#n/a", "nan", "none", "null")
FORCED = TRUTH | dict.fromkeys(["forced", "observed", "observation", "passive"], True)
FORCED |= dict.fromkeys(["free", "choice", "none"], False)


def read_columns(
    source: Any,
    named: Mapping[str, Any],
    missing: Collection[Any],
    labels: Collection[str],
    **file_options: Any,
) -> pd.DataFrame:
    """Return the columns that `source` has, indexed by "line" of a file or "row" of a DataFrame.

    An empty cell is None, or NaN among the rewards. None of `labels` counts as empty. `attrs`
    has the source's name for each of the `columns`, and the names of those `ignored`.
    """
    for role in named:
        one_of(role, SPELLINGS, "column or option")
    if isinstance(source, pd.DataFrame):
        names = list(map(str, source.columns))
        places, rows = _places(names, named), None
        cells = source.astype(object).where(source.notna(), "").to_numpy()
        index = source.index.to_flat_index() if source.index.is_unique else range(len(source))
    elif isinstance(source, str | os.PathLike):
        names, places, rows = _below_header(read_rows(source, **file_options), named)
        cells, index = rows.cells, rows.lines
    else:
        raise ValueError(f"the data must be a DataFrame or a file, not {type(source).__name__}")
    if not len(cells):
        raise ValueError("the table has a header but no rows")
    table = pd.DataFrame(index=pd.Index(index, name="line" if rows else "row", tupleize_cols=False))
    empty = {*MISSING, *(text(code).casefold() for code in missing)}
    for role, place in places.items():
        blank = {""} if role in GROUPS else empty
        blank = blank - {label.casefold() for label in labels} if role in MOVE else blank
        codes, distinct = pd.factorize(np.fromiter(map(_hashable, cells[:, place]), object))
        if rows and role != "reward":
            distinct = np.array([as_label(cell) for cell in distinct], object)
        distinct[[text(cell).casefold() in blank for cell in distinct]] = None
        table[role] = pd.Series(distinct[codes], table.index, object)
        if role in GROUPS:
            refuse(table, table[role].isna(), f"has no {role}: fill the column, or drop the row")
    if "reward" in table:
        table["reward"] = _rewards(table, rows)
    if "forced" in table:
        forced = table["forced"].map(lambda cell: FORCED.get(text(cell).casefold()))
        refuse(table, forced.isna(), "is neither forced nor free; forced=None ignores it", "forced")
        table["forced"] = forced.astype(bool)
    table.attrs["columns"] = {role: names[place] for role, place in places.items()}
    table.attrs["ignored"] = [n for i, n in enumerate(names) if n and i not in places.values()]
    return table


def text(cell: Any) -> str:
    """Return a cell as it would be read from a file, so that 1, 1.0 and "1" are alike."""
    return as_label(str(cell).strip())


def refuse(table: pd.DataFrame, wrong: Any, problem: str, role: str | None = None) -> None:
    """Raise for the first row in the mask `wrong`, if any, showing its cell under `role`."""
    if np.any(wrong):
        row = int(np.argmax(wrong))
        cell = f": {table[role].iloc[row]!r}" if role else ""
        raise ValueError(f"{table.index.name} {table.index[row]}{cell} {problem}")


def _hashable(cell: Any) -> Any:
    return tuple(cell) if isinstance(cell, list | np.ndarray) else cell


def _rewards(table: pd.DataFrame, rows: Rows | None) -> Any:
    given = table["reward"].notna().to_numpy()
    if rows is None:
        rewards = pd.to_numeric(table["reward"], errors="coerce").to_numpy(float)
        refuse(table, given & ~np.isfinite(rewards), "is not a finite reward", "reward")
        return rewards
    truths = {"true": "1", "false": "0", None: ""}
    cells = [[truths.get(cell and cell.lower(), cell)] for cell in table["reward"]]
    column = Rows(np.array(cells, object), rows.lines, rows.lengths, rows.separator, rows.decimal)
    return column.numbers(blank=np.nan)[:, 0]


def _below_header(rows: Rows, named: Mapping[str, Any]) -> tuple[list[str], dict[str, int], Rows]:
    wanted = {folded(str(named["state"]))} if "state" in named else {*SPELLINGS["state"].split()}
    top = enumerate(rows.cells[:TOP_ROWS].tolist())
    header = next((index for index, row in top if wanted & {*map(folded, row)}), 0)
    names, body = rows.cells[header], rows[header + 1 :]
    places = _places(names.tolist(), named)
    body = body[(body.cells != names).any(axis=1)]  # Joined files repeat their header.
    beyond = body[:, int(np.flatnonzero(names != "")[-1]) + 1 :]
    beyond.refuse(beyond.cells != "", "has no heading: too many cells")
    # Only empty cells at the end of a line can be left out, and spaces cannot show where.
    if rows.separator == " " and (short := body.lengths < rows.lengths[header]).any():
        raise ValueError(f"line {body.lines[short.argmax()]} has too few cells")
    return names.tolist(), places, body


def _places(names: list[Any], named: Mapping[str, Any]) -> dict[str, int]:
    """Return the place of each role: as the user says, else by our name, else by a usual one."""
    names, places = list(map(str, names)), {}
    for role, name in named.items():
        if name is not None:
            places[role] = names.index(one_of(str(name), names, f"column for {role}"))
    rest = ["" if place in places.values() else name for place, name in enumerate(names)]
    ours = {*map(folded, rest)}
    spellings = {
        role: folded(role) if folded(role) in ours else words
        for role, words in SPELLINGS.items()
        if role not in named
    }
    hint = "Name the columns, as in state='position', or None to ignore one"
    try:
        places |= find_roles(rest, spellings)
    except ValueError as error:
        raise ValueError(f"{error}. {hint}") from None
    if "state" not in places:
        raise ValueError(f"none of the columns {[*filter(None, names)][:20]} is the state. {hint}")
    return {role: places[role] for role in SPELLINGS if role in places}
