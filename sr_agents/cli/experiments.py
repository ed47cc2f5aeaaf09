"""`sr-gym run`, `sr-gym compare` and `sr-gym reproduce`."""

from __future__ import annotations

import contextlib
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sr_agents import experiments, reproductions
from sr_agents.experiments.comparison import BASELINES
from sr_envs import make_mdp

if TYPE_CHECKING:
    import pandas as pd

RATES = [None, 0.1, 0.3, 1.0]
Out = Annotated[Path, typer.Option(help="The folder for the results.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes; by default, all cores.")]


def run(
    file: Annotated[Path, typer.Argument(help="The experiment, as TOML.")],
    out: Out,
    workers: Workers = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
) -> None:
    """Run an experiment. Run it again to resume after a kill, or to retry failed runs."""
    experiment = experiments.read_experiment(file)
    with contextlib.ExitStack() as stack:
        client = None
        if scheduler:
            from distributed import Client

            client = stack.enter_context(Client(scheduler))
        _run(experiment, out, workers=workers, client=client)


def compare(
    world: Annotated[str, typer.Argument(metavar="ID_OR_FILE", help="A chain, MDP or maze.")],
    out: Annotated[Path | None, typer.Option(help="A folder for tables and figures.")] = None,
    add: Annotated[list[str] | None, typer.Option(help="One more agent, such as DQN.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Before and after the change.")] = None,
    seeds: Annotated[int, typer.Option(min=1)] = 20,
    gamma: float = 0.95,
    counts: Annotated[bool, typer.Option("--counts", help="The file holds counts.")] = False,
    percent: Annotated[bool, typer.Option("--percent", help="It holds percentages.")] = False,
    columns: Annotated[bool, typer.Option("--columns", help="Its columns sum to 1.")] = False,
    workers: Workers = None,
) -> None:
    """Compare the SR with the baselines when a reward moves."""
    agents = list(dict.fromkeys([*BASELINES, *(add or ())]))
    given = {"counts": counts, "percent": percent, "columns": columns}
    mdp = make_mdp(world, **{name: True for name, is_set in given.items() if is_set})
    experiment = experiments.reward_change(mdp, agents, steps, seeds, gamma)
    measure = "regret" if experiment.world.n_actions > 1 else "V_error"
    experiment = experiments.tune(experiment, {"alpha": RATES}, measure, workers=workers)
    change: Any = experiment.conditions["told"][0]  # type: ignore[index]
    print(f"The rewards become {change.changes['rewards']}. Learning rates, tuned on other seeds:")
    for label, (_, own) in experiment.agents.items():
        print(f"  {label}: {own['alpha'] or 'decaying'}\n" if "alpha" in own else "", end="")
    _run(experiment, out, workers=workers)


def reproduce(
    name: Annotated[str, typer.Argument(help=", ".join(reproductions.NAMES))],
    out: Out = Path(),
    runs: Annotated[int | None, typer.Option(min=1, help="By default, the full number.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    workers: Workers = None,
) -> None:
    """Reproduce a published result. The exit status is 1 where ours disagrees."""
    report = reproductions.reproduce(name, runs, seed, workers=workers)
    print(report)
    report.write(out, name)
    print(f"Wrote {out / name}.csv and .png")
    raise typer.Exit(0 if report.agrees else 1)


def _run(experiment: experiments.Experiment, out: Path | None, **running: Any) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ of \d+ runs failed")
        table = experiments.run(experiment, out, **running)
    _print_summary(table)
    if out:
        print(f"\nWrote the table, the summary and the figures to {out}")
    for failure in table.attrs["failures"]:
        cause = failure["error"].strip().splitlines()[-1]
        typer.echo(f"Failed: {failure['agent']}, seed {failure['seed']}: {cause}", err=True)
    raise typer.Exit(1 if table.attrs["failures"] else 0)


def _print_summary(table: pd.DataFrame) -> None:
    """Print each measure at the start and at the end of its phase, with an agent a row."""
    table = table[table["state"].isna()]
    if table.empty:
        return
    at = table.groupby(["condition", "phase", "measure"])["at"]
    ends = table[(table["at"] == at.transform("min")) | (table["at"] == at.transform("max"))]
    summary = experiments.summarize(ends)
    figures = summary[["mean", "low", "high"]].map(
        lambda x: f"{x:.0f}" if abs(x) >= 100 else f"{round(x, 9):.3g}"
    )
    summary["text"] = [f"{mean} [{low}, {high}]" for mean, low, high in figures.to_numpy()]
    summary["when"] = [f"{r.phase}, at {r.at}" for r in summary.itertuples()]
    rows = [*summary.columns[: summary.columns.get_loc("phase")].drop("condition")]
    for (condition, measure), part in summary.groupby(["condition", "measure"], sort=False):
        print(f"\n{measure} in condition {condition!r}: mean [95% interval]")
        wide = part.pivot(index=rows, columns="when", values="text").fillna("")
        wide = wide.loc[part["agent"].unique(), part["when"].unique()]
        print(wide.rename_axis(columns=None).to_string().replace(" [nan, nan]", " " * 11))
