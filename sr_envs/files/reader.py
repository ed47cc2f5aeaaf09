"""`read`: tell a file's format from its content, and hand it to that format's reader."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sr_envs.archive import PathLike
from sr_envs.checks import one_of
from sr_envs.files import arrays, cells, edges, fields, matlab, mazes, native, source, tables
from sr_envs.files.request import Request, keywords
from sr_envs.model.mdp import MDP


def read(
    path: PathLike,
    *,
    counts: bool = False,
    percent: bool = False,
    columns: bool = False,
    axes: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **options: Any,
) -> MDP:
    """Read a chain, an MDP or a maze from a file.

    Parameters
    ----------
    path : str or path
        A transition table or an edge list (CSV, TSV, whitespace, xlsx), JSON, .npy, .npz, Matrix
        Market, .mat, a text maze, a MovingAI map, or what `write` saved.
    counts : bool
        The numbers are counts or weights. Each row is divided by its sum; an empty one is terminal.
    percent : bool
        The numbers are percentages.
    columns : bool
        Columns are where you are: the chain's table is column-stochastic.
    axes : str or sequence of str, optional
        The order of an array's axes, as in `"action, state, next_state"` or `"a, s, s'"`.
    sheet : str or int, optional
        A workbook's sheet, by name or from 0. By default, the only one that holds a table.
    separator : tab, ";", "|", "," or " ", optional
        By default, the first of these that most rows have.
    decimal : "." or ",", optional
        The decimal mark. By default, the only one that fits every number.
    encoding : str, optional
        By default UTF-8, or what a byte-order mark says.
    **options
        Those of `MDP`, or for a maze of `MDP.from_layout`. They override what the file says.

    Raises
    ------
    ValueError
        If the file is invalid, ambiguous or past the size limits.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must name a file, not be a {type(path).__name__}")
    own = list(inspect.signature(read).parameters)[1:-1]
    for name in options:
        one_of(name, dict.fromkeys([*keywords(MDP), *own, *keywords(MDP.from_layout)]), "option")
    options = {name: value for name, value in options.items() if value is not None}
    request = Request(counts, percent, columns, axes, options)
    try:
        return _read(Path(path), request, sheet, separator, decimal, encoding)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path}: {str(error).replace(f': {Path(path)} ', ': it ')}") from None


def _read(
    path: Path,
    request: Request,
    sheet: str | int | None,
    separator: str | None,
    decimal: str | None,
    encoding: str | None,
) -> MDP:
    members, suffix = source.zip_members(path), path.suffix.lower()
    if "header.npy" in members:
        return native.load(path, request)
    source.within(path.stat().st_size, source.MAX_ARRAY_BYTES, "bytes")
    with path.open("rb") as file:
        magic = file.read(10)
    if any(name.endswith(".npy") for name in members):
        return fields.read_fields(arrays.read_npz(path, members), request)
    if magic.startswith(b"\x93NUMPY"):
        return fields.read_fields(arrays.read_npy(path), request)
    if re.match(rb"MATLAB \d\.\d", magic) or (suffix == ".mat" and b"\0" in magic):
        return matlab.read_matlab(path, request)
    if members:
        rows = cells.read_rows(path, sheet, decimal=decimal)
    else:
        text = source.read_text(path, encoding)
        if re.match(r"\s*%%MatrixMarket", text, re.IGNORECASE):
            return fields.read_fields(arrays.read_matrix_market(text), request)
        if suffix == ".json" or (re.match(r"\s*[\[{]", text) and suffix not in (".csv", ".tsv")):
            return fields.read_json(text, request)
        if mazes.MOVINGAI.match(text):
            return mazes.read_movingai(text, request)
        if suffix not in (".csv", ".tsv") and mazes.is_drawing(text):
            return mazes.read_drawing(text, request)
        rows = cells.split_rows(text, separator, decimal)
    header = edges.find_header(rows)
    if header is None:
        return tables.read_table(rows, request)
    return edges.read_edges(rows, header, request)
