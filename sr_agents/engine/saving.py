"""An agent's tables and its place in an environment, as a header and arrays."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import numpy as np

from sr_agents.engine.stepped import Driver
from sr_envs import MDP
from sr_envs.checks import Array
from sr_envs.compiled.part import Part, fields
from sr_envs.files.native import from_parts, to_parts

VERSION = 1
CLOCKS = ("state", "steps", "episodes", "resets", "steps_at_reset")


def tables(part: Part) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the numbers and generator states below `part`, and its arrays, by path."""
    numbers, arrays = {}, {}
    for path, owner, name in fields(part):
        value = getattr(owner, name)
        if isinstance(value, np.ndarray):
            arrays[path] = value
        else:
            numbers[path] = value.bit_generator.state if hasattr(value, "bit_generator") else value
    return numbers, arrays


def restore(part: Part, numbers: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Put what `tables` gave into a part that was built alike."""
    for path, owner, name in fields(part):
        value = getattr(owner, name)
        if isinstance(value, np.random.Generator):
            value.bit_generator.state = numbers[path]
        elif not isinstance(value, np.ndarray):
            setattr(owner, name, numbers[path])
        elif value.shape == arrays[path].shape and value.flags.writeable:
            value[...] = arrays[path]  # In place, as parts share some tables.
        else:
            setattr(owner, name, arrays[path].copy())


def place(driver: Driver) -> tuple[dict[str, Any] | None, dict[str, Array]]:
    """Describe the state of our environment, and the agent's episode in it."""
    env = driver.learner.base
    if env is None:
        return None, {}
    header = {
        "first_world": _fingerprint(env.first_mdp),
        "world": _fingerprint(env.mdp),
        "clocks": {name: getattr(env, name) for name in CLOCKS},
        "rng": env.np_random.bit_generator.state,
        "resumes": driver.left_at == driver.clock() and driver.learner.link.fusable,
        "done": bool(driver.done),
    }
    arrays = {"env.chance": np.asarray(env.simulator.chance)}
    if header["world"] != header["first_world"]:
        header["mdp"], parts = to_parts(env.mdp)
        arrays |= {f"mdp.{name}": array for name, array in parts.items()}
    return header, arrays


def return_to(driver: Driver, header: dict[str, Any] | None, arrays: dict[str, Array]) -> None:
    """Put an environment of the saved world back in its saved state. Leave any other alone."""
    env = driver.learner.base
    if env is None or header is None:
        return
    mdp, fingerprint = env.mdp, _fingerprint(env.mdp)
    if fingerprint not in (header["world"], header["first_world"]):
        return
    if fingerprint != header["world"]:
        parts = {name[4:]: array for name, array in arrays.items() if name.startswith("mdp.")}
        mdp = from_parts(header["mdp"], parts)
    clocks = header["clocks"]
    if clocks["state"] < 0:
        return
    state = mdp.index(clocks["state"])
    schedule = env.stage.schedule.after(clocks["steps"], clocks["episodes"])
    stage = env.stage.following(mdp, schedule)
    driver.env.reset(options={"state": state})  # Wrappers expect a reset before any step.
    env.enter(stage)
    env.simulator.rng = env.np_random
    env.np_random.bit_generator.state = header["rng"]
    np.asarray(env.simulator.chance)[:] = arrays["env.chance"]
    vars(env).update({name: int(clocks[name]) for name in CLOCKS})
    for wrapper in driver.learner.link.limits:
        wrapper._elapsed_steps = env.steps - env.steps_at_reset
    if header["resumes"]:
        driver.observation, driver.done, driver.left_at = state, header["done"], driver.clock()


def _fingerprint(mdp: MDP) -> str:
    header, arrays = to_parts(mdp)
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for _, array in sorted(arrays.items()):
        digest.update(array.tobytes())
    return digest.hexdigest()


def is_saved_world(mdp: MDP, header: dict[str, Any] | None) -> bool:
    """Tell whether `mdp` is the world as it stood at the save."""
    return header is not None and _fingerprint(mdp) == header["world"]


def packed(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """Return a parameter as JSON can hold it, with its arrays moved to `arrays`."""
    if isinstance(value, dict):
        return {"dict": {key: packed(item, f"{name}.{key}", arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [packed(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if callable(value):
        return {"function": name.rpartition(".")[2]}
    return value.item() if isinstance(value, np.generic) else value


def unpacked(value: Any, arrays: dict[str, Array], functions: dict[str, Any]) -> Any:
    """Undo `packed`, taking functions by name from `functions`."""
    if isinstance(value, list):
        return [unpacked(item, arrays, functions) for item in value]
    if not isinstance(value, dict):
        return value
    if "dict" in value:
        return {key: unpacked(item, arrays, functions) for key, item in value["dict"].items()}
    if "array" in value:
        return arrays[value["array"]]
    if value["function"] not in functions:
        raise ValueError(f"a save holds no function: give load {value['function']}= again")
    return functions[value["function"]]
