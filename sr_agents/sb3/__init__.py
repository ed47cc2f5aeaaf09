"""Agents for Stable-Baselines3. Importing this package needs the `sb3` extra."""

from sr_agents.sb3.deep_sf import DeepSF

__all__ = ["DeepSF"]
