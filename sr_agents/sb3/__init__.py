"""Agents for Stable-Baselines3. Importing this package needs `pip install "sr-gym[sb3]"`."""

from sr_agents.sb3.deep_sf import DeepSF

__all__ = ["DeepSF"]
