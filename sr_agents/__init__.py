"""Successor-representation agents, and the standard agents to compare them with."""

from sr_agents.agent import AGENTS, Agent, load
from sr_agents.engine.rule import Rule, Step, Task
from sr_agents.rules.sr import SRAgent
from sr_agents.rules.td import TDAgent

__all__ = ["AGENTS", "Agent", "Rule", "SRAgent", "Step", "TDAgent", "Task", "load"]
