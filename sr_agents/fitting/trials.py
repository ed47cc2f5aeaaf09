"""Recorded behaviour, checked against its worlds and laid out for the recorded driver."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sr_agents.fitting.columns import GROUPS, MOVE, read_columns, refuse, text
from sr_agents.fitting.moves import Moves, numbered, pays_nothing, world_of
from sr_envs import MDP, make_mdp
from sr_envs.checks import Array, whole
from sr_envs.schedule import changed
from sr_envs.simulator import TRUNCATED

STEP = np.dtype(
    [(name, np.int64) for name in ("row", "block", "episode", "s", "a", "s_next", "flags")]
    + [("r", float), ("forced", bool), ("scored", bool)]
)


@dataclass(frozen=True)
class Subject:
    """One subject's steps in order of time, and the name and world of each block.

    A step's `row` is its place in the table. Blocks and episodes are counted from 0.
    """

    steps: Array
    blocks: list[tuple[Any, MDP]]

    @property
    def n_choices(self) -> int:
        """The number of free choices, which the likelihood scores."""
        return int(self.steps["scored"].sum())


@dataclass(frozen=True, repr=False)
class Trials:
    """Checked behaviour.

    Attributes
    ----------
    table : DataFrame
        The source's rows under our column names, with the worlds' labels and all that was left out
        filled in. `is_choice` marks the rows that are scored. A row with no move has no action.
    subjects : dict
        A `Subject` for each name, in order of appearance.
    """

    table: pd.DataFrame
    subjects: dict[Any, Subject]

    def __repr__(self) -> str:
        return (
            f"<Trials: {len(self.subjects):,} subject(s), {len(self.table):,} rows, "
            f"{self.table.is_choice.sum():,} free choices, "
            f"{self.table.action.isna().sum():,} rows with no move>"
        )


def read_trials(
    source: Any,
    world: Any = None,
    *,
    missing: Collection[Any] = (),
    first_index: int = 0,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **columns: Any,
) -> Trials:
    """Read a tidy table with one row for each step, in order of time within each subject.

    Parameters
    ----------
    source : DataFrame, or the path of a CSV or xlsx file
    world : MDP, environment, id or file; or a dict of them; optional
        A dict's keys are the values of the `world` column or, without one, of `block`. By default
        the world has the moves that anybody made in the table.
    missing : list
        More codes for an empty cell, such as -1 for a missed trial.
    first_index : int
        The number of the first state and of the first action, where they are not labels.
    sheet, separator, decimal, encoding
        As for `sr_envs.read`.
    **columns
        Your name for any of `subject`, `block`, `world`, `episode`, `state`, `action`,
        `next_state`, `reward` and `forced`, or None to ignore it. Usual names are found. `world`
        is named as `world_column`.
    """
    given = world if isinstance(world, Mapping) else {} if world is None else {"": world}
    worlds = {text(key): as_world(item) for key, item in given.items()}
    if "world_column" in columns or not isinstance(world, Mapping):
        columns["world"] = columns.pop("world_column", None)
    labels = {label for item in worlds.values() for label in item.states.given or ()}
    labels |= {label for item in worlds.values() for label in item.actions.given or ()}
    missing = [missing] if np.isscalar(missing) else missing
    options = dict(sheet=sheet, separator=separator, decimal=decimal, encoding=encoding)
    table = read_columns(source, columns, missing, labels, **options)
    if "subject" not in table:
        table.insert(0, "subject", 1)
    order, block, episode = _in_time(table)
    following = np.full(len(table), -1)
    following[order[:-1]] = np.where(np.diff(episode[order]) == 0, order[1:], -1)

    keys = pd.Series("", table.index)
    if world is None:
        for role in table.columns.intersection(MOVE):
            table[role] = table[role].map(text, na_action="ignore")
        worlds = {"": world_of(table, following)}
    elif isinstance(world, Mapping):
        role = "world" if "world" in table else "block"
        if role not in table:
            raise ValueError("a dict of worlds needs a block or world column that holds its keys")
        keys = table[role].map(text)
        refuse(table, ~keys.isin(worlds), f"is none of the worlds {[*worlds][:20]}", role)
    worlds = _ready(worlds, table, keys)
    others = table.attrs["ignored"]
    if others and "reward" not in table and "reward" not in columns:
        raise ValueError(
            f"is one of the columns {others[:20]} the reward? Name it, as in reward='won'; or say "
            f"reward=None to take the rewards from the world"
        )
    first = next(iter(worlds.values()))
    first_index = whole(first_index, "first_index")
    names = first.states, first.actions, first.states
    move = [numbered(table, *pair, first_index) for pair in zip(MOVE, names, strict=True)]
    moves = {key: Moves(item) for key, item in worlds.items()}
    steps = _steps(table, order, following, [moves[key] for key in keys], move, block)
    if all(map(pays_nothing, worlds.values())):
        _refuse_doubtful_blanks(table, steps)
    notes = table.attrs | {
        "unrewarded": int(table.reward.isna().sum()) if "reward" in table else len(table)
    }
    trials = _gathered(table, steps, [worlds[key] for key in keys])
    trials.table.attrs = notes
    return trials


def as_world(given: Any) -> MDP:
    """Return the MDP of an environment, an id or a file."""
    if isinstance(given, str | os.PathLike):
        return make_mdp(given)
    return given if isinstance(given, MDP) else MDP.from_env(given)


def _in_time(table: pd.DataFrame) -> tuple[Array, Array, Array]:
    """Return the rows by subject, and a number for each row's block and its episode."""
    codes = {role: pd.factorize(table[role])[0] for role in GROUPS if role in table}
    order = np.argsort(codes["subject"], kind="stable")
    changes = {role: np.diff(code[order], prepend=-1) != 0 for role, code in codes.items()}
    new_episode = np.any([*changes.values()], axis=0)
    new_block = np.any([new for role, new in changes.items() if role != "episode"], axis=0)
    undo = np.argsort(order)
    if "episode" in table:
        count = pd.to_numeric(table.episode.map(text), errors="coerce").to_numpy(float)[order]
        again = pd.DataFrame({"block": new_block.cumsum(), "code": codes["episode"][order]})
        back = (np.diff(count, prepend=np.nan) < 0) | again.duplicated().to_numpy()
        problem = "is an episode out of order: sort the rows by time, or name the subject and block"
        refuse(table, (back & new_episode & ~new_block)[undo], problem, "episode")
    return order, new_block.cumsum()[undo], new_episode.cumsum()[undo]


def _ready(worlds: dict[str, MDP], table: pd.DataFrame, keys: pd.Series) -> dict[str, MDP]:
    """Check that the worlds go together, and let one without rewards take them from the table."""
    first = next(iter(worlds.values()))
    if "reward" not in table and all(map(pays_nothing, worlds.values())):
        raise ValueError(
            f"neither the table nor the world has rewards. Name the column, as in reward='won'; "
            f"those unused are {table.attrs['ignored'][:20]}"
        )
    paid = {*keys[table.reward.fillna(0) != 0]} if "reward" in table else set()
    for key, world in worlds.items():
        changed(first, {"mdp": world})
        if (world.states.given, world.actions.given) != (first.states.given, first.actions.given):
            raise ValueError(f"world {key!r} has other labels than the first, or in another order")
    # Nothing then says what the rewards depend on, so agents must learn one for each outcome.
    return {
        key: world.with_rewards({(0, 0, 0): 0}) if key in paid and pays_nothing(world) else world
        for key, world in worlds.items()
    }


def _steps(
    table: pd.DataFrame,
    order: Array,
    following: Array,
    worlds: list[Moves],
    move: list[list[int | None]],
    block: Array,
) -> Array:
    """Return a checked step for each row that holds a move."""
    states, actions, next_states = move
    rewards = table.reward.tolist() if "reward" in table else [math.nan] * len(table)
    forced = table.forced.tolist() if "forced" in table else [False] * len(table)
    has_actions, only_states = "action" in table, {"action", "next_state"}.isdisjoint(table)
    open_ended = {moves: pays_nothing(moves.world) for moves in set(worlds)}
    steps, episode, goes_on, ahead = [], -1, False, following.tolist()
    try:
        for row in order.tolist():
            s, a, s_next = states[row], actions[row], next_states[row]
            moves, r = worlds[row], rewards[row]
            then = states[ahead[row]] if ahead[row] >= 0 else None
            if a is None and s_next is None and not _moved(moves, s, then, r, only_states):
                if r and not math.isnan(r):
                    raise ValueError("a row with no move has a reward; it goes with the step paid")
                goes_on = False
                continue
            if s is None:
                raise ValueError("the state is empty")
            found = moves.find(s, a, s_next, then)
            if math.isnan(r) and math.isnan(r := found.reward):
                raise ValueError("the reward is missing, and the world pays at random here")
            if r and not (found.pays or open_ended[moves]):
                raise ValueError(
                    f"the reward is {r:g}, but the world pays nothing for this step. It pays on "
                    f"{moves.world.reward_on}: move the reward, or give the world one here"
                )
            is_choice = moves.is_choice[s]
            is_forced = is_choice and (forced[row] or (has_actions and a is None))
            episode += not goes_on
            goes_on = then is not None and not found.flags
            step = row, block[row], episode, s, found.action, found.next_state, found.flags, r
            steps.append((*step, is_forced, is_choice and not is_forced))
    except ValueError as error:
        raise ValueError(f"{table.index.name} {table.index[row]}: {error}") from None
    result = np.array(steps, STEP)
    is_last = np.diff(result["episode"], append=-1) != 0
    result["flags"][is_last & (result["flags"] == 0)] = TRUNCATED
    return result


def _refuse_doubtful_blanks(table: pd.DataFrame, steps: Array) -> None:
    """Where the world says nothing, an empty reward is 0 only for a move that never pays."""
    pays = pd.Series(steps["r"] != 0).groupby([steps[name] for name in ("s", "a", "s_next")])
    doubtful = _spread(pays.transform("any"), steps["row"], table).astype(bool)
    refuse(table, doubtful & table.reward.isna(), "has no reward, and this move pays in other rows")


def _moved(moves: Moves, s: int | None, then: int | None, r: float, only_states: bool) -> bool:
    """Tell a row that gives only its state from a missed trial, or the end of a path."""
    if s is None or (moves.world.terminal[s] and moves.world.reward_on == "arrival"):
        return False
    if moves.is_choice[s]:
        return only_states and then is not None
    return then is not None or bool(moves.world.terminal[s]) or not math.isnan(r)


def _gathered(table: pd.DataFrame, steps: Array, worlds: list[MDP]) -> Trials:
    rows, world = steps["row"], worlds[0]
    idle = ~table.subject.isin(table.subject.iloc[rows])
    refuse(table, idle, "is a subject who made no move: drop their rows", "subject")
    filled = table[table.columns.intersection(GROUPS)].infer_objects()
    for role, field, names in zip(
        MOVE, ("s", "a", "s_next"), (world.states, world.actions, world.states), strict=True
    ):
        distinct, codes = np.unique(steps[field], return_inverse=True)
        filled[role] = _spread(np.array([*map(names.label, distinct)], object)[codes], rows, table)
    filled["reward"] = _spread(steps["r"], rows, table).astype(float)
    for name, field in (("forced", "forced"), ("is_choice", "scored")):
        filled[name] = _spread(steps[field], rows, table).astype(bool)
    subjects, names = {}, table.get("block", table.get("world", pd.Series(1, table.index))).tolist()
    codes, distinct = pd.factorize(table.subject)
    ends = np.searchsorted(codes[rows], np.arange(1, len(distinct)))
    for name, own in zip(distinct.tolist(), np.split(steps, ends), strict=True):
        _, firsts, own["block"] = np.unique(own["block"], return_index=True, return_inverse=True)
        own["episode"] -= own["episode"][0]
        subjects[name] = Subject(own, [(names[row], worlds[row]) for row in own["row"][firsts]])
    return Trials(filled, subjects)


def _spread(values: Array, rows: Array, table: pd.DataFrame) -> Array:
    column = np.full(len(table), None)
    column[rows] = values
    return column
