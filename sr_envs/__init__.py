"""Gymnasium environments for any Markov chain, MDP or gridworld."""

from sr_envs.model.mdp import MDP
from sr_envs.model.rewards import Bernoulli, Normal

__all__ = ["MDP", "Bernoulli", "Normal"]
