"""Files of named values (JSON, .npz, .mat): P, and whatever else describes the world."""

from __future__ import annotations

import json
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
    if ("P" in fields) == ("layout" in fields):
        raise ValueError(f"it needs either a P or a layout, and holds {names[:20]}")
    return {name: value for name, value in fields.items() if value is not None}


def read_fields(values: dict[str, Any], request: Request) -> MDP:
    """Build the world that `values` describes. The user's options override them."""
    fields = named_fields(values)
    P = fields.pop("P", None)
    layout = fields.pop("layout", None)
    for name, value in fields.items():
        if isinstance(value, np.ndarray) and (value.ndim == 0 or value.dtype.kind in "SU"):
            fields[name] = (value.astype(str) if value.dtype.kind == "S" else value).tolist()
    kinds = set(map(type, P)) if isinstance(P, list) else set()
    listed = isinstance(P, dict) or kinds == {dict}
    drawn = layout is not None or kinds == {str}
    if listed:
        # Here a number is what the edges call a state, and those may count from 1.
        for name in {"start", "terminal"} & set(fields):
            given = fields[name] if isinstance(fields[name], list) else [fields[name]]
            if all(type(state) is int for state in given):
                fields[name] = list(map(str, given))
    elif not drawn:
        P = P if sparse.issparse(P) else float_array(P, "P")
        order, rewards = request.order(P.ndim), fields.get("rewards")
        if order != tuple(range(P.ndim)):
            # A table of (state, action) has the shape of a chain's only if it is per outcome too.
            if rewards is not None and np.shape(rewards) == P.shape:
                fields["rewards"] = np.transpose(rewards, order)
            P = P.transpose(order)
    request = replace(request, options={**fields, **request.options})
    if drawn:
        layout = P if layout is None else layout
        return read_drawing(
            layout.astype(str).tolist() if hasattr(layout, "astype") else layout, request
        )
    if not listed:
        return request.build(request.probabilities(P))
    rows = as_rows(enumerate(_edge_rows(P, request.columns)), decimal=".")
    if edges.find_header(rows[:1]) is None:
        raise ValueError("each edge needs the keys from, to and probability")
    return edges.read_edges(rows, 0, replace(request, columns=request.columns and kinds == {dict}))


def _edge_rows(P: Any, columns: bool) -> Iterator[list[str]]:
    """Yield a header and the edges of records, {s: {s': p}} or {s: {a: {s': p}}}."""
    if isinstance(P, dict):
        P = [edge for state, row in P.items() for edge in _edges_from(state, row, columns)]
    header = list(dict.fromkeys(key for edge in P for key in edge))
    source.check_cells(len(header) * len(P))
    yield header
    for edge in P:
        yield [str(edge.get(key, "")) for key in header]


def _edges_from(state: str, row: Any, columns: bool) -> Iterator[dict[str, Any]]:
    if not isinstance(row, dict):
        raise ValueError(f"the row of {state!r} must map next states to probabilities")
    for key, value in (row or {state: 0}).items():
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
