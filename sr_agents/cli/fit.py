"""`sr-gym fit`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from sr_agents.fitting import Model

Many = list[str] | None
USUAL = ["QAgent", "SRAgent", "ModelBasedAgent"]


def _many(form: str, text: str) -> Any:
    return typer.Option(metavar=form, help=f"{text} Can be repeated.")


def fit(
    data: Annotated[Path, typer.Argument(help="A CSV or xlsx table with one row for each step.")],
    world: Annotated[
        Many, _many("[BLOCK=]WORLD", "A file or id. By default the table's moves.")
    ] = None,
    agent: Annotated[
        Many, _many("NAME", f"An agent to fit. By default {', '.join(USUAL)}.")
    ] = None,
    free: Annotated[Many, _many("NAME[=LOW:HIGH]", "Fit this parameter too.")] = None,
    fix: Annotated[Many, _many("NAME=VALUE", "Hold a parameter.")] = None,
    column: Annotated[Many, _many("ROLE=NAME", "Name a column; with no NAME, ignore it.")] = None,
    missing: Annotated[Many, _many("CODE", "What marks a missed trial, such as -1.")] = None,
    first_index: Annotated[int, typer.Option(help="The first state's and action's number.")] = 0,
    reset: Annotated[str, typer.Option(help="Forget at: never, block or episode.")] = "never",
    starts: Annotated[int, typer.Option(help="Local searches for each fit.")] = 5,
    folds: Annotated[int | None, typer.Option(help="Cross-validate in so many folds.")] = None,
    seed: Annotated[int, typer.Option(help="Decides the starts and any replay.")] = 0,
    workers: Annotated[int | None, typer.Option(help="Processes; by default all cores.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the fits to this CSV file.")] = None,
    regressors: Annotated[Path | None, typer.Option(help="Write regressors to this CSV.")] = None,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet, by name.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark, if in doubt.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The encoding, such as cp1252.")] = None,
) -> None:
    """Fit agents to each subject's choices by maximum likelihood, and compare them."""
    import pandas as pd

    from sr_agents import fitting
    from sr_agents.tables import write_csv

    outputs = [path.resolve() for path in (out, regressors) if path]
    if len({data.resolve(), *outputs}) <= len(outputs):
        raise ValueError("the data, --out and --regressors must be different files")
    for path in outputs:
        if not path.parent.is_dir():
            raise ValueError(f"there is no folder {path.parent}")
    models = _models(agent or USUAL, _pairs(free), _pairs(fix), reset)
    options: dict[str, Any] = {role: name or None for role, name in _pairs(column).items()}
    if "world" in options:
        options["world_column"] = options.pop("world")
    options |= dict(first_index=first_index, sheet=sheet, decimal=decimal, encoding=encoding)
    worlds = world and (_pairs(world) if "=" in world[0] or world[1:] else world[0])
    trials = fitting.read_trials(data, worlds or None, missing=missing or (), **options)
    print(trials)
    notes = trials.table.attrs
    print("Columns:", ", ".join(f"{role}={name}" for role, name in notes["columns"].items()))
    print(f"Ignored: {', '.join(notes['ignored']) or 'none'}")
    if notes["unrewarded"]:
        print(f"{notes['unrewarded']:,} rows give no reward; steps among them get the world's.")
    if not world:
        made = next(iter(trials.subjects.values())).blocks[0][1]
        print(f"Made a world of {made.n_states} states, with actions {made.actions.labels[:20]}.")
    fits = fitting.fit(models, trials, starts=starts, folds=folds, seed=seed, workers=workers)
    print(fits.round(3).to_string(index=False, na_rep=""), end="\n\n")
    print(fitting.compare(fits).round(2).to_string())
    if out:
        write_csv(fits, out)
    if regressors:
        tables = [fitting.regressors(m, trials, fits, seed).assign(model=m.name) for m in models]
        write_csv(pd.concat(tables).reset_index(), regressors)


def _pairs(settings: Many) -> dict[str, str]:
    return dict(setting.partition("=")[::2] for setting in settings or ())


def _models(
    agents: list[str], free: dict[str, str], fix: dict[str, str], reset: str
) -> list[Model]:
    """Give each agent those of the parameters that it has."""
    from sr_agents.agent import agent_class
    from sr_agents.engine.parameters import settable
    from sr_agents.fitting import Model
    from sr_envs.checks import one_of

    takes = [set(settable(agent_class(name).defaults())) for name in agents]
    for name in free | fix:
        one_of(name, sorted(set().union(*takes)), "parameter")
    models = []
    for agent, own in zip(agents, takes, strict=True):
        fixed = {name: _value(value) for name, value in fix.items() if name in own}
        bounds: dict[str, Any] = dict.fromkeys(Model(agent, fixed=fixed).bounds)
        for name in filter(own.__contains__, free):
            bounds[name] = [*map(_value, free[name].split(":"))] if free[name] else None
        if "epsilon" in bounds and "beta" not in free:
            del bounds["beta"]
        models.append(Model(agent, bounds, fixed, reset=reset))
    return models


def _value(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False, "none": None}.get(text.lower(), text)
