"""Experiments as data: a world and its phases, run for agents × conditions × parameters × seeds."""

from sr_agents.experiments.comparison import reward_change
from sr_agents.experiments.config import read_experiment
from sr_agents.experiments.experiment import Condition, Experiment
from sr_agents.experiments.figures import plot
from sr_agents.experiments.phases import Change, Phase, Probe, Rest, Train, Watch
from sr_agents.experiments.runner import run
from sr_agents.experiments.summary import paired, summarize
from sr_agents.experiments.tuning import tune

__all__ = [
    "Change",
    "Condition",
    "Experiment",
    "Phase",
    "Probe",
    "Rest",
    "Train",
    "Watch",
    "paired",
    "plot",
    "read_experiment",
    "reward_change",
    "run",
    "summarize",
    "tune",
]
