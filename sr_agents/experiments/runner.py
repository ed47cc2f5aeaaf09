"""Running an experiment, and keeping what it finds."""

from __future__ import annotations

import itertools
import warnings
from typing import TYPE_CHECKING, Any

from sr_agents.experiments.experiment import MAX_RUNS, Cell, Experiment, play
from sr_agents.experiments.folder import Folder
from sr_agents.experiments.parallel import run_jobs
from sr_envs.archive import PathLike

if TYPE_CHECKING:
    import pandas as pd

MEASURED = ["phase", "at", "steps", "told", "measure", "state", "value"]


def run(
    experiment: Experiment,
    out: PathLike | None = None,
    *,
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run every agent, condition, parameter setting and seed, and return a tidy table.

    A row is one measure of one run: `agent`, `condition`, any swept parameters and `seed`; the
    `phase` and how far into it (`at`); the real `steps` so far; whether the agent was `told` of the
    last change; the `measure`, its `state` if it has one for each, and its `value`. No row depends
    on the workers or on the other runs. A run that fails is left out with a warning, and listed
    with its traceback in `table.attrs["failures"]`.

    Parameters
    ----------
    out : folder, optional
        Gets the table, the summary, the figures and a record of the settings. Each run is kept
        there as it ends, and running the same experiment again does only those that are missing.
    workers : int, optional
        The number of processes; by default one for each core.
    client : dask.distributed.Client, optional
        Run on its cluster.
    """
    cells, seeds = experiment.cells(), experiment.seed_list()
    if len(cells) * len(seeds) > MAX_RUNS:
        raise ValueError(f"{len(cells) * len(seeds):,} runs are past the limit of {MAX_RUNS:,}")
    folder = None if out is None else Folder(out, cells, seeds)
    results = folder.finished() if folder else {}
    keys = list(itertools.product(range(len(cells)), seeds))
    jobs = {key: (cells[key[0]], key[1]) for key in keys if key not in results}
    errors = {}
    for key, rows, error in run_jobs(play, jobs, workers, client, progress):
        if error is not None:
            errors[key] = error
            continue
        results[key] = rows
        if folder:
            folder.keep(key, rows)
    table = _table(cells, {key: results[key] for key in keys if key in results})
    table.attrs["failures"] = failures = [
        _identity(cells[index]) | {"seed": seed, "error": errors[index, seed]}
        for index, seed in sorted(errors)
    ]
    if folder:
        folder.report(table)
    if failures:
        first = failures[0]
        message = (
            f"{len(failures)} of {len(keys)} runs failed; the first was {first['agent']}, "
            f"condition {first['condition']!r}, seed {first['seed']}: "
            f"{first['error'].strip().splitlines()[-1]}"
        )
        if not results:
            raise ValueError(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return table


def _identity(cell: Cell) -> dict[str, Any]:
    plain = (int, float, str, type(None))
    swept = {name: v if isinstance(v, plain) else str(v) for name, v in cell.swept.items()}
    return {"agent": cell.agent, "condition": cell.condition, **swept}


def _table(cells: list[Cell], results: dict[tuple[int, int], list[Any]]) -> pd.DataFrame:
    import pandas as pd

    rows = [(*key, *row) for key, measured in results.items() for row in measured]
    table = pd.DataFrame(rows, columns=["cell", "seed", *MEASURED]).astype({"state": "Int64"})
    identities = pd.DataFrame(map(_identity, cells)).iloc[table.pop("cell").to_numpy(int)]
    return pd.concat([identities.reset_index(drop=True), table], axis=1)
