"""Who notices when the reward moves? Goal revaluation in four rooms, with DQN and PPO.

python examples/four_rooms.py          the tabular agents, in seconds
python examples/four_rooms.py --deep   with DQN and PPO too, in about ten minutes
"""

import sys

from sr_agents.experiments import (
    Change,
    Condition,
    Experiment,
    Probe,
    Train,
    plot,
    run,
    summarize,
    tune,
)

OLD, NEW = (1, 11), (11, 1)
agents = {
    "SR": "SRAgent",
    "Q-learning": "QAgent",
    "Dyna-Q": "DynaQAgent",
    "model-based": "ModelBasedAgent",
}
if "--deep" in sys.argv:
    # The best of five settings of DQN and six of PPO, on other seeds, for relearning.
    dqn = {"learning_rate": 3e-3, "target_update_interval": 100, "buffer_size": 50_000}
    agents |= {
        "DQN": ("DQN", dqn),
        "PPO": ("PPO", {"ent_coef": 0.1, "n_steps": 128, "n_epochs": 10}),
    }

phases = [
    Train(20_000),
    Change(rewards={NEW: 1}, told="if_able"),
    Probe("at once", ["return"]),
    Train(10_000, "relearning", probe_every=500, measures=["return", "recovery"]),
]
# Both corners end an episode, and episodes start anywhere.
rooms = {"terminal": [OLD, NEW], "start": "anywhere"}
conditions = {
    # With nothing to seek, every agent wanders, and the SR learns where wandering leads.
    "after wandering": Condition("SRFourRooms-v0", phases, rooms | {"rewards": {}}),
    # Here the SR learns the way to the old goal, and has little to say about the new one.
    "after seeking the old goal": Condition(
        "SRFourRooms-v0", phases, rooms | {"rewards": {OLD: 1}}
    ),
}

experiment = Experiment(agents=agents, conditions=conditions, seeds=10)
# Each tabular agent gets its best rate and traces, from a pilot on other seeds.
experiment = tune(experiment, {"alpha": [None, 0.1, 0.3, 1.0], "lam": [0.0, 0.8]}, "return")
print(experiment.agents)
table = run(experiment)
summary = summarize(table).query("phase == 'at once' or measure in ['recovery', 'recovered']")
print(
    summary[["condition", "agent", "told", "measure", "mean", "low", "high"]].round(2).to_string()
)
plot(table, "return").savefig("four_rooms.png", dpi=110)
