"""Gymnasium environments for any Markov chain, MDP or gridworld.

Importing this package registers its ids; `gym.make("sr_envs:SRChain-v0")` imports it for you.
"""

from sr_envs import exact, tasks
from sr_envs.control import change, set_mdp, set_rewards
from sr_envs.env import MDPEnv
from sr_envs.files import read, write
from sr_envs.model.mdp import MDP
from sr_envs.model.rewards import Bernoulli, Normal
from sr_envs.registration import WORLDS, make_mdp
from sr_envs.vector import MDPVectorEnv

__all__ = [
    "MDP",
    "WORLDS",
    "Bernoulli",
    "MDPEnv",
    "MDPVectorEnv",
    "Normal",
    "change",
    "exact",
    "make_mdp",
    "read",
    "set_mdp",
    "set_rewards",
    "tasks",
    "write",
]
