"""Writing result tables that are safe to open in a spreadsheet."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sr_envs.archive import PathLike, replacing

if TYPE_CHECKING:
    import pandas as pd


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write `table` atomically. Text that a spreadsheet would run as a formula gets a leading '."""
    text = table.select_dtypes(exclude=["number", "bool"])
    safe = table.assign(**{name: text[name].map(_as_text) for name in text})
    with replacing(path) as file:
        safe.rename(columns=_as_text).to_csv(file, index=False)


def _as_text(value: Any) -> Any:
    runs = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{value}" if runs else value
