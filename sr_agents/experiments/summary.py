"""Means over seeds with bootstrap intervals, alone and as paired differences."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from sr_envs.checks import number, one_of

if TYPE_CHECKING:
    import pandas as pd

RESAMPLES = 2000


def summarize(table: pd.DataFrame, confidence: float = 0.95) -> pd.DataFrame:
    """Return each measure's `mean`, interval (`low`, `high`), seed count `n` and mean `steps`."""
    from scipy.stats import bootstrap

    if table.empty:
        raise ValueError("the table has no rows to summarize")
    keys = [name for name in table if name not in ("seed", "steps", "value")]
    groups = table.groupby(keys, sort=False, dropna=False)
    summary = groups.agg(steps=("steps", "mean"), n=("value", "count"), mean=("value", "mean"))
    summary = summary.reset_index().assign(low=np.nan, high=np.nan)
    # Groups of one size are resampled together and alike, so no interval depends on another.
    group, kept = groups.ngroup().to_numpy(), table["value"].notna().to_numpy()
    order = np.lexsort((table["seed"].to_numpy()[kept], group[kept]))
    values, sizes = table["value"].to_numpy(float)[kept][order], summary["n"].to_numpy()
    for size in np.unique(sizes[sizes > 1]):
        samples = values[np.repeat(sizes == size, sizes)].reshape(-1, size)
        with warnings.catch_warnings(action="ignore"):  # Values that never vary are fine.
            interval = bootstrap(
                (samples,),
                np.mean,
                axis=1,
                n_resamples=RESAMPLES,
                batch=max(1, 10**7 // samples.size),
                confidence_level=number(confidence, "confidence", 0, 1),
                method="percentile",
                rng=0,
            ).confidence_interval
        summary.loc[sizes == size, ["low", "high"]] = np.transpose(interval)
    return summary


def paired(table: pd.DataFrame, baseline: str, confidence: float = 0.95) -> pd.DataFrame:
    """Summarize each agent's value less that of the agent `baseline`, seed by seed."""
    is_baseline = table["agent"] == one_of(baseline, table["agent"].unique(), "agent")
    others, base = table[~is_baseline], table[is_baseline]
    fixed = ["condition", "seed", "phase", "at", "measure", "state"]
    unmatched = {"agent", "steps", "told", "value", *fixed}
    swept = [name for name in table if name not in unmatched and base[name].notna().any()]
    # An agent that does not take a swept parameter is compared with each of its values.
    both = others.merge(base[[*fixed, *swept, "value"]], on=fixed, suffixes=("", " of baseline"))
    for name in swept:
        theirs = both.pop(f"{name} of baseline")
        both = both.assign(**{name: both[name].fillna(theirs)})
        both = both[both[name] == theirs]
    both["value"] -= both.pop("value of baseline")
    return summarize(both, confidence)
