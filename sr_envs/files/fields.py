"""Files of named values (JSON, .npz, .mat): P, and whatever else describes the world."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sr_envs.checks import float_array
from sr_envs.files import edges, source
from sr_envs.files.cells import as_rows
from sr_envs.files.mazes import read_drawing
from sr_envs.files.naming import find_roles, folded
from sr_envs.files.request import Request
from sr_envs.model.mdp import MDP

FIELDS = {
    "P": "p t transitions transitionmatrix transitionprobabilities transmat matrix edges",
    "layout": "layout desc maze",
    "rewards": "rewards reward r",
    "labels": "labels states statenames",
    "action_labels": "actionlabels actions actionnames",
    "start": "start startstate initial initialstate startprob",
    "terminal": "terminal terminals terminalstates",
    "neighbours": "neighbours neighbors",
    **{name: folded(name) for name in ("reward_on", "step_cost", "action_mask")},
    **{name: folded(name) for name in ("slip", "wind", "mask_walls")},
}


def read_json(text: str, request: Request) -> MDP:
    """Build the world in a JSON text: P or a layout alone, or an object of fields."""
    source.check_cells(sum(map(text.count, ",[{")))
    with source.parsing("JSON"):
        value = json.loads(text, object_pairs_hook=_without_repeats)
    known = " ".join(FIELDS.values()).split()
    # Rows keyed by state may hold a "T" or a "P" too, as those of a chain over DNA do.
    if not isinstance(value, dict) or (
        all(isinstance(row, dict) for row in value.values())
        and not all(folded(key) in known for key in value)
    ):
        value = {"P": value}
    return read_fields(value, request)


def named_fields(values: dict[str, Any]) -> dict[str, Any]:
    """Return the values that describe a world, under the constructor's names."""
    if len(values) == 1 and folded(*values) not in FIELDS["layout"].split():
        return {"P": next(iter(values.values()))}
    names = list(values)
    fields = {role: values[names[place]] for role, place in find_roles(names, FIELDS).items()}
    # JSON's null and MATLAB's [] say that there is none.
    for name, value in list(fields.items()):
        if value is None or (isinstance(value, np.ndarray) and not value.size):
            del fields[name]
    if ("P" in fields) == ("layout" in fields):
        raise ValueError(f"it needs either a P or a layout, and holds {names[:20]}")
    return fields


def read_fields(values: dict[str, Any], request: Request) -> MDP:
    """Build the world that `values` describes. The user's options override them."""
    fields = named_fields(values)
    for name, value in fields.items():
        if isinstance(value, np.ndarray) and value.size:
            with source.parsing("an array"):
                if value.dtype.kind in "SU":
                    fields[name] = value.astype(str).tolist()
                elif not value.ndim:
                    fields[name] = value.item()
    drawn = "layout" in fields
    P = fields.pop("layout" if drawn else "P")
    kinds = set(map(type, P)) if isinstance(P, list) else set()
    if drawn or kinds == {str}:
        return read_drawing(P, request.over(fields))
    if isinstance(P, dict) or kinds == {dict}:
        return _read_keyed(P, fields, request)
    P = P if sparse.issparse(P) else float_array(P, "P")
    order, rewards = request.order(P.ndim), fields.get("rewards")
    if order != tuple(range(P.ndim)):
        # Rewards per outcome are laid out as P is.
        if rewards is not None and np.shape(rewards) == P.shape:
            fields["rewards"] = np.transpose(rewards, order)
        P = P.transpose(order)
    try:
        return request.over(fields).build(request.probabilities(P))
    except ValueError as error:
        if P.ndim == 3 and "P sums to" in str(error) and "percent" not in str(error):
            cause = str(error).partition(". Its columns")[0]
            raise ValueError(
                f"{cause}. If it is not P[s, a, s'], name its order in axes="
            ) from None
        raise


def _read_keyed(P: Any, fields: dict[str, Any], request: Request) -> MDP:
    """Read records, {s: {s': p}} or {s: {a: {s': p}}}, as the edge list that they are."""
    if isinstance(P, dict):
        found = [edge for s, row in P.items() for edge in _edges_from(s, row, request.columns)]
        # Edges of no weight put every key among the states, in its place.
        P = [{**edge, "from": s, "to": s, "p": 0} for edge in found[:1] for s in P] + found
        request = replace(request, columns=request.columns and any("action" in x for x in P))
    header = list(dict.fromkeys(key for edge in P for key in edge))
    source.check_cells(len(header) * len(P))
    records = ([str(edge.get(key, "")) for key in header] for edge in P)
    rows = as_rows(enumerate(itertools.chain([header], records)), decimal=".")
    if edges.find_header(rows[:1]) is None:
        raise ValueError("each edge needs the keys from, to and probability")
    # Here a number may be what the edges call a state, and those may count from 1.
    ends = find_roles(header, {role: edges.COLUMNS[role] for role in ("from", "to")})
    called = set(rows.cells[1:, list(ends.values())].flat)
    if called != set(map(str, range(len(called)))):
        for name in {"start", "terminal"} & set(fields):
            given = fields[name] if isinstance(fields[name], list) else [fields[name]]
            if all(type(state) is int and str(state) in called for state in given):
                fields[name] = list(map(str, given))
    try:
        return edges.read_edges(rows, 0, request.over(fields))
    except ValueError as error:
        raise ValueError(re.sub("^line", "edge", str(error))) from None


def _edges_from(state: str, row: Any, columns: bool) -> Iterator[dict[str, Any]]:
    if not isinstance(row, dict):
        raise ValueError(f"the row of {state!r} must map next states to probabilities")
    for key, value in row.items():
        if isinstance(value, dict):
            for end, probability in value.items():
                yield {"from": state, "action": key, "to": end, "p": probability}
        else:
            yield {"from": key if columns else state, "to": state if columns else key, "p": value}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is given twice")
        found[key] = value
    return found
