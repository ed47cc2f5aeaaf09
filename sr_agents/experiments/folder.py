"""An experiment's folder: its record, a journal of finished runs, and its reports."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import json
import platform
import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from sr_agents.engine.saving import fingerprint
from sr_agents.experiments.experiment import Cell
from sr_agents.experiments.figures import plot
from sr_agents.experiments.summary import summarize
from sr_agents.tables import write_csv
from sr_envs import MDP
from sr_envs.archive import PathLike, replacing

if TYPE_CHECKING:
    import pandas as pd

FORMAT = {"format": "sr-gym experiment", "version": 1}
LIBRARIES = ("sr-gym", "gymnasium", "numpy", "scipy", "numba", "stable-baselines3", "torch")


class Folder:
    """Claims an empty folder for an experiment, or finds the same experiment there."""

    def __init__(self, path: PathLike, cells: list[Cell], seeds: list[int]) -> None:
        self.path = Path(path)
        self.journal, record = self.path / "runs.jsonl", self.path / "record.json"
        settings = {
            "conditions": _described({cell.condition: cell.protocol._asdict() for cell in cells}),
            "runs": _described([(c.agent, c.condition, c.kind, c.parameters) for c in cells]),
            "seeds": seeds,
        }
        self.path.mkdir(parents=True, exist_ok=True)
        if not any(not entry.name.startswith(".") for entry in self.path.iterdir()):
            with replacing(record) as file:
                written = FORMAT | {"settings": settings, "versions": _versions()}
                file.write(json.dumps(written, indent=1).encode())
        try:
            found = json.loads(record.read_bytes())["settings"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise ValueError(f"{path} holds other files: choose an empty or a new folder") from None
        if differing := [name for name in settings if found.get(name) != settings[name]]:
            raise ValueError(
                f"{path} holds the results of another experiment, with other {differing[0]}: "
                f"choose another folder"
            )

    def finished(self) -> dict[tuple[int, int], list[Any]]:
        """Return the rows of the runs in the journal, less any that a kill cut short."""
        results = {}
        for line in self.journal.read_bytes().splitlines() if self.journal.exists() else ():
            with contextlib.suppress(ValueError):
                cell, seed, rows = json.loads(line)
                results[cell, seed] = rows
        return results

    def keep(self, key: tuple[int, int], rows: list[Any]) -> None:
        """Add a run to the journal. The line break comes first, to end any line cut short."""
        with self.journal.open("ab") as file:
            file.write(b"\n" + json.dumps([*key, rows]).encode())

    def report(self, table: pd.DataFrame) -> None:
        """Write the table, its summary, a figure for each measure, and any failures."""
        import matplotlib.pyplot as plt
        import pandas as pd

        write_csv(table, self.path / "results.csv")
        (self.path / "failures.csv").unlink(missing_ok=True)
        if table.attrs["failures"]:
            write_csv(pd.DataFrame(table.attrs["failures"]), self.path / "failures.csv")
        if table.empty:
            return
        write_csv(summarize(table), self.path / "summary.csv")
        for measure in table.loc[table["state"].isna(), "measure"].unique():
            figure = plot(table, measure)
            with replacing(self.path / (re.sub(r"\W", "_", measure) + ".png")) as file:
                figure.savefig(file, dpi=150)
            plt.close(figure)


def _described(value: Any) -> Any:
    """Return settings as JSON holds them, with a digest for each world, array and function."""
    if isinstance(value, MDP):
        return f"{value} {fingerprint(value)}"
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value if value == value else "nan"
    if isinstance(value, Mapping):
        return {str(key): _described(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_described(item) for item in value]
    if sparse.issparse(value):
        return _described([value.tocoo().data, *value.tocoo().coords])
    if hasattr(value, "to_dict"):
        return _described(value.to_dict())
    if isinstance(value, np.ndarray):
        return f"array {value.shape} {_digest(np.ascontiguousarray(value, float).tobytes())}"
    if inspect.isclass(value) or inspect.isfunction(value):
        return _definition(value)
    if hasattr(value, "func"):
        return _described([value.func, value.args, value.keywords])
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return {"kind": _definition(type(value)), **_described(public)}


def _definition(value: Any) -> Any:
    """Name one of our classes or functions. A user's may be edited, so describe its code too."""
    if value.__module__.partition(".")[0] in ("sr_agents", "sr_envs", "builtins"):
        return value.__name__
    if inspect.isclass(value):
        own = {k: v for k, v in vars(value).items() if inspect.isfunction(v) or k == "rule"}
        return {"class": value.__name__, "of": _described(own)}
    held = [cell.cell_contents for cell in value.__closure__ or ()]
    data = [value.__defaults__, [item for item in held if not callable(item)]]
    return {"function": value.__name__, "code": _code(value.__code__), "of": _described(data)}


def _code(code: CodeType) -> str:
    constants = [
        _code(c)
        if isinstance(c, CodeType)
        else sorted(map(repr, c))
        if isinstance(c, frozenset)
        else c
        for c in code.co_consts
    ]
    return _digest(repr((code.co_code, code.co_names, constants)).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
