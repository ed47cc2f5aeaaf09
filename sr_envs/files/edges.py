"""Edge lists: one row for each outcome, under a header that names the columns."""

from __future__ import annotations

import numpy as np

from sr_envs.checks import Array
from sr_envs.files.cells import TOP_ROWS, Rows, factorise
from sr_envs.files.naming import as_label, find_roles, folded, number_names, refuse_near_misses
from sr_envs.files.request import Request, keywords
from sr_envs.model.mdp import MDP

COLUMNS = {
    "from": "from state s source src origin fromstate statefrom idstatefrom currentstate current "
    "sourcestate fromnode fromid i",
    "to": "to nextstate sprime snext nexts next target dst dest destination tostate stateto "
    "idstateto statenext newstate targetstate tonode toid j",
    "probability": "probability prob p pr proba probs probabilities transitionprobability "
    "transitionprob percent percentage",
    "count": "count counts n freq frequency weight",
    "action": "action a act idaction actionid actions",
    "reward": "reward r rewards payoff expectedreward immediatereward",
    "cost": "cost costs",
    "terminated": "terminated done terminal ends",
}
TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def find_header(rows: Rows) -> int | None:
    """Return the row that heads an edge list, or None if `rows` is not one."""
    origins, targets = (set(COLUMNS[role].split()) for role in ("from", "to"))
    roles = " ".join(COLUMNS.values()).split()
    for index, row in enumerate(rows.cells[:TOP_ROWS, :TOP_ROWS].tolist()):
        names = [folded(name) for name in row if name]
        if origins.isdisjoint(names) or targets.isdisjoint(names):
            continue
        # A table may well have states called "source" and "target", or the letters a to z.
        side, headings = rows.cells[index + 1 :, 0].tolist(), set(rows.cells[index])
        labelled = sum(name in headings for name in set(side) - {""}) > len(side) / 2
        square = len(side) == len(headings) and sum(x in roles for x in names) <= len(names) / 2
        narrow = len(names) < np.count_nonzero(rows.cells[-1, :TOP_ROWS] != "") - 1
        if not (labelled or square or narrow):
            return index
    return None


def read_edges(rows: Rows, header: int, request: Request) -> MDP:
    """Build the world that the rows below `header` list."""
    request.allow("an edge list", keywords(MDP), "counts percent")
    names, body, options = rows.cells[header].tolist(), rows[header + 1 :], request.options
    if not len(body.lines):
        raise ValueError("the edge list has a header but no rows")
    last = max(place for place, name in enumerate(names) if name)
    one_more = (body.lengths == rows.lengths[header] + 1).all() and body.cells[0, last + 1]
    if one_more and len(set(body.cells[:, 0])) == len(body.lines):
        names, last = ["", *names[:-1]], last + 1  # R's row names have no heading
    body[:, last + 1 :].refuse(body.cells[:, last + 1 :] != "", "has no heading: too many cells")
    if rows.separator == " " and (short := body.lengths <= last).any():
        raise ValueError(f"line {body.lines[short.argmax()]} has too few cells")
    place = find_roles(names, COLUMNS)
    preferred = ("count", "probability") if request.counts else ("probability", "count")
    weight = next((role for role in preferred if role in place), None)
    if not weight and (
        unknown := [x for i, x in enumerate(names) if x and i not in place.values()]
    ):
        raise ValueError(f"no column is headed probability or count: rename one of {unknown[:9]}")
    numeric = [role for role in (weight, "reward", "cost") if role in place]
    numbers = body[:, [place[role] for role in numeric]].numbers(counts=request.counts)
    values = dict(zip(numeric, numbers.T, strict=True))
    probability = np.ones(len(body.lines))
    if weight:
        body[:, [place[weight]]].refuse(values[weight][:, None] < 0, "is a negative probability")
        probability = request.probabilities(values[weight], body.cells[:, place[weight]])

    def column(role: str) -> list[str]:
        cells = body[:, [place[role]]]
        cells.refuse(cells.cells == "", f"under {names[place[role]]!r}")
        return cells.cells[:, 0].tolist()

    states, codes = number_names("state", column("from") + column("to"), options.get("labels"))
    state, next_state = np.split(codes, 2)
    if "labels" not in options:
        refuse_near_misses(states, state, next_state)
    options = {**options, "labels": states.given, "n_states": states.size}
    action: Array | int = 0
    if "action" in place:
        actions, action = number_names("action", column("action"), options.get("action_labels"))
        spellings = {name.casefold().rstrip(".") for name in actions.labels}
        if len(spellings) < actions.size and "action_labels" not in options:
            raise ValueError(
                f"is one of the actions {actions.labels[:20]} spelt in two ways? If not, list them "
                "in action_labels="
            )
        options.update(action_labels=actions.given, n_actions=actions.size)
    if "terminated" in place:
        words, codes = factorise([as_label(cell).lower() for cell in column("terminated")])
        truth = np.array([TRUTH.get(word, -1) for word in words])[codes]
        body[:, [place["terminated"]]].refuse(truth[:, None] < 0, "is neither true nor false")
        options["ends"] = truth
    if "reward" in values or "cost" in values:
        options["reward"] = values.get("reward", 0.0) - values.get("cost", 0.0)
    try:
        return MDP.from_outcomes(
            state, action, next_state, probability, counts=request.counts, **options
        )
    except ValueError as error:
        if weight == "count" and str(error).endswith("not 1"):
            raise ValueError(f"{error}. Read weights with counts=True") from None
        raise
