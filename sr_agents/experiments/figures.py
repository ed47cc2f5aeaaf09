"""A figure of one measure of an experiment."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sr_agents.experiments.summary import summarize
from sr_envs.checks import one_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_PANELS = 48


def plot(table: pd.DataFrame, measure: str = "regret") -> Figure:
    """Draw a measure's means and 95% intervals, with a row for each condition.

    A phase that was probed as it ran gets curves; any other, a point for each agent. Of very many
    phases, the last are shown.
    """
    import matplotlib.pyplot as plt

    if "value" not in table:
        raise ValueError("plot takes the table that run returns, and summarizes it itself")
    scalars = table[table["state"].isna()]
    one_of(measure, scalars["measure"].unique(), "recorded measure")
    summary = summarize(scalars[scalars["measure"] == measure])
    swept = list(summary.columns[2 : summary.columns.get_loc("phase")])
    summary["line"] = [_label(row, swept) for row in summary.to_dict("records")]
    lines, conditions = list(summary["line"].unique()), list(summary["condition"].unique())
    conditions = conditions[:MAX_PANELS]
    phases = list(summary["phase"].unique())[-min(MAX_PANELS // len(conditions), 6) :]
    panels = {key: rows for key, rows in summary.groupby(["condition", "phase"])}  # noqa: C416
    curved = [summary.loc[summary["phase"] == name, "at"].nunique() > 1 for name in phases]
    widths = [4.2 if is_curve else max(1.3, 0.25 * len(lines)) for is_curve in curved]
    figure, axes = plt.subplots(
        len(conditions),
        len(phases),
        figsize=(sum(widths) + 3.2, max(2.6 * len(conditions) + 0.4, 0.22 * len(lines))),
        width_ratios=widths,
        sharey=True,
        squeeze=False,
        layout="constrained",
    )
    colours = plt.get_cmap("tab10" if len(lines) <= 10 else "tab20")
    colour = {line: colours(index % 20) for index, line in enumerate(lines)}
    for (row, column), ax in np.ndenumerate(axes):
        panel = panels.get((conditions[row], phases[column]), summary[:0])
        for line, rows in panel.groupby("line"):
            _draw(ax, rows, lines.index(line), curved[column], colour[line])
        was_told = panel.loc[panel["told"], "agent"].nunique()
        if not curved[column]:
            ax.set(xticks=[], xlim=(-0.7, len(lines) - 0.3))
        elif len(panel):
            ax.set_xlabel("steps or episodes into the phase" if _by_episode(panel) else "steps")
        ax.set_title(phases[column] + " (told)" * bool(was_told), parse_math=False, fontsize=10)
        if measure in ("recovered", "choice", "preference"):
            ax.set_ylim(-0.04, 1.04)
        ax.spines[["top", "right"]].set_visible(False)
    for ax, condition in zip(axes[:, 0], conditions, strict=True):
        ax.set_ylabel(
            f"{condition}\n{measure}" if len(conditions) > 1 else measure, parse_math=False
        )
    told = set(summary.loc[summary["told"], "line"])
    names = [line + ", never told" * (bool(told) and line not in told) for line in lines]
    handles = [plt.Line2D([], [], color=colour[line], marker="o") for line in lines]
    legend = figure.legend(handles, [""] * len(names), loc="outside right center", frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
    return figure


def _draw(ax: Any, rows: pd.DataFrame, position: int, curved: bool, colour: Any) -> None:
    if curved:
        # Staggered markers keep curves that coincide from hiding each other.
        marks = dict(marker="o", markersize=4, markevery=(0.017 * position % 0.12, 0.12))
        ax.plot(rows["at"], rows["mean"], color=colour, **marks)
        ax.fill_between(rows["at"], rows["low"], rows["high"], color=colour, alpha=0.2, lw=0)
    else:
        ax.vlines([position] * len(rows), rows["low"], rows["high"], color=colour)
        ax.plot([position] * len(rows), rows["mean"], "o", color=colour, markersize=5)


def _label(row: dict[Any, Any], swept: list[str]) -> str:
    given = [name for name in swept if row[name] is not None and row[name] == row[name]]
    return ", ".join([row["agent"], *(f"{name}={row[name]}" for name in given)])


def _by_episode(panel: pd.DataFrame) -> bool:
    return bool(np.ptp(panel["steps"].to_numpy()) > 2 * panel["at"].max())
