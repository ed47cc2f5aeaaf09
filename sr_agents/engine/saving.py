"""An agent's tables and its place in an environment, as a header and arrays."""

from __future__ import annotations

import hashlib
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from sr_agents.engine.link import Link
from sr_agents.engine.stepped import Driver
from sr_envs import MDP
from sr_envs.archive import PathLike, read_archive, write_archive
from sr_envs.checks import Array, one_of
from sr_envs.compiled.part import Part, fields
from sr_envs.files.native import from_parts, to_parts

if TYPE_CHECKING:
    from sr_agents.agent import Agent

VERSION = 1
CLOCKS = ("state", "steps", "episodes", "resets", "steps_at_reset")


def save(agent: Agent, path: PathLike) -> None:
    """See `Agent.save`."""
    agent._learner.follow()
    numbers, arrays = tables(agent._learner.core)
    arrays = {f"agent.{name}": array for name, array in arrays.items()}
    place, world = _place(agent._driver)
    header = {
        "agent": type(agent).__name__,
        "shape": agent._learner.core.task.allowed.shape,
        "parameters": packed(agent.parameters, "parameter", arrays),
        "options": {"seed": agent.seed, "reward_on": agent.reward_on},
        "numbers": numbers,
        "predictions": [agent._predictor.tie_breaker, agent._predictor.rng.bit_generator.state],
        "seed_unused": agent._driver.seed is not None,
        "rewards_altered": agent._learner.rewards_altered,
        "place": place,
    }
    write_archive(path, "agent", VERSION, header, arrays | world)


def load(
    path: PathLike, env: Any, kinds: dict[str, type[Agent]], functions: dict[str, Any]
) -> Agent:
    """See `sr_agents.load`."""
    header, arrays = read_archive(path, "agent", VERSION)
    kind = kinds[one_of(header["agent"], kinds, "agent (import its module before loading)")]
    link = Link(env)
    if header["shape"] != (shape := [link.observations.size, link.actions.size]):
        raise ValueError(
            f"{path} holds an agent for {header['shape'][0]} states and {header['shape'][1]} "
            f"actions, and this environment has {shape[0]} states and {shape[1]} actions"
        )
    parameters = unpacked(header["parameters"], arrays, functions)
    agent = kind(env, **parameters, **header["options"])
    learner = agent._learner
    tables = {name[6:]: array for name, array in arrays.items() if name.startswith("agent.")}
    if {path for path, _, _ in fields(learner.core)} != {*tables, *header["numbers"]}:
        raise ValueError(f"{path} was saved by a {header['agent']} with other tables than this one")
    _return_to(agent._driver, header["place"], arrays)
    learner.rewards_altered |= header["rewards_altered"]
    learner.follow()
    restore(learner.core, header["numbers"], tables)
    learner.remember_masks()
    if learner.mdp is not None and not (
        header["place"] and fingerprint(learner.mdp) == header["place"]["world"]
    ):
        learner.mdp = None
        learner.follow()
    agent._predictor.tie_breaker, agent._predictor.rng.bit_generator.state = header["predictions"]
    if not header["seed_unused"] and agent.seed is not None:
        # The first seed would replay the first episodes, and none would not be repeatable.
        agent._driver.seed = None if agent._driver.left_at else agent.seed + agent.num_timesteps
    return agent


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


def _place(driver: Driver) -> tuple[dict[str, Any] | None, dict[str, Array]]:
    """Describe the state of our environment, and the agent's episode in it."""
    env = driver.learner.base
    if env is None:
        return None, {}
    header = {
        "first_world": fingerprint(env.first_mdp),
        "world": fingerprint(env.mdp),
        "clocks": {name: getattr(env, name) for name in CLOCKS},
        "rng": env.np_random.bit_generator.state,
        "resumes": driver.left_at == driver.clock(),
        "start": driver.start,
        "done": bool(driver.done),
    }
    arrays = {"env.chance": np.asarray(env.simulator.chance)}
    if header["world"] != header["first_world"]:
        header["mdp"], parts = to_parts(env.mdp)
        arrays |= {f"mdp.{name}": array for name, array in parts.items()}
    return header, arrays


def _return_to(driver: Driver, header: dict[str, Any] | None, arrays: dict[str, Array]) -> None:
    """Put an environment of the saved world back in its saved state. Leave any other alone."""
    env = driver.learner.base
    if env is None or header is None:
        return
    mdp, present = env.mdp, fingerprint(env.mdp)
    if present not in (header["world"], header["first_world"]):
        return
    if present != header["world"]:
        parts = {name[4:]: array for name, array in arrays.items() if name.startswith("mdp.")}
        mdp = from_parts(header["mdp"], parts)
    clocks = header["clocks"]
    if clocks["state"] < 0:
        return
    state = mdp.index(clocks["state"])
    schedule = env.stage.schedule.after(clocks["steps"], clocks["episodes"])
    stage = env.stage.following(mdp, schedule)
    driver.env.reset(options={"state": state})  # Wrappers expect a reset before any step.
    stage.simulator.rng = env.np_random
    env.enter(stage)
    env.np_random.bit_generator.state = header["rng"]
    np.asarray(env.simulator.chance)[:] = arrays["env.chance"]
    vars(env).update({name: int(clocks[name]) for name in CLOCKS})
    for wrapper in driver.learner.link.limits:
        wrapper._elapsed_steps = env.steps - env.steps_at_reset
    if header["resumes"]:
        driver.observation, driver.done, driver.left_at = state, header["done"], driver.clock()
        driver.start = header["start"]


def fingerprint(mdp: MDP) -> str:
    """Return a digest that only equal worlds share."""
    header, arrays = to_parts(mdp)
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for _, array in sorted(arrays.items()):
        digest.update(array.tobytes())
    return digest.hexdigest()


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
