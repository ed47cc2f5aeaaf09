"""Independent jobs on many cores or on a Dask cluster, with the same results as on one core."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from sr_envs.checks import whole


class Finished(NamedTuple):
    """A job's key, with its result or the traceback of its failure."""

    key: Any
    result: Any
    error: str | None


def run_jobs(
    function: Callable[..., Any],
    jobs: Mapping[Any, tuple[Any, ...]],
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> Iterator[Finished]:
    """Call `function(*arguments)` for each job, and yield them as they finish.

    Parameters
    ----------
    workers : int, optional
        The number of processes; by default one for each core.
    client : dask.distributed.Client, optional
        Run on its cluster instead.
    """
    import joblib
    from tqdm.auto import tqdm

    workers = joblib.cpu_count() if workers is None else whole(workers, "workers", 1)
    backend = {"backend": "dask", "client": client, "n_jobs": -1}
    with joblib.parallel_config(**backend if client else {"n_jobs": min(workers, len(jobs) or 1)}):
        parallel = joblib.Parallel(return_as="generator_unordered", max_nbytes=None)
        calls = (joblib.delayed(_guarded)(function, key, job) for key, job in jobs.items())
        yield from tqdm(parallel(calls), total=len(jobs), unit="run", disable=not progress)


def _guarded(function: Callable[..., Any], key: Any, arguments: tuple[Any, ...]) -> Finished:
    try:
        # The last digits of a solve depend on how many threads share it.
        with _thread_pools().limit(limits=1):
            return Finished(key, function(*arguments), None)
    except Exception:
        return Finished(key, None, traceback.format_exc())


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only the libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
