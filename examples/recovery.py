"""Can Kahn and Daw's island task tell model-free, SR, model-based and hybrid subjects apart?

    python examples/recovery.py                      # a glimpse: two models, four subjects each
    python examples/recovery.py --full --figures DIR # the tables and pictures of docs/fitting.md

Each subject has 200 choice trials and 200 that only show a boat's pay.
"""

import argparse
from pathlib import Path

from sr_agents import HybridAgent, ModelBasedAgent, SarsaAgent, SRAgent, fitting
from sr_envs.tasks.islands import island_episodes

# Every trial is three steps or fewer, so nothing is discounted.
SR = (SRAgent, {"initial_M": "identity"})
MODELS = [
    fitting.Model(SarsaAgent, ["beta", "alpha", "lam"], {"gamma": 1}, name="model-free"),
    fitting.Model(SRAgent, fixed={"gamma": 1, **SR[1]}, name="SR"),
    fitting.Model(ModelBasedAgent, fixed={"gamma": 1}, name="model-based"),
    fitting.Model(HybridAgent, fixed={"gamma": 1, "agents": [SR, ModelBasedAgent]}, name="hybrid"),
]
TRUE = {
    "beta": (2, 8),
    "alpha": (0.05, 0.6),
    "reward_rate": (0.1, 0.7),
    "lam": (0, 1),
    "weight_1": (0, 1),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--full", action="store_true", help="four models, 100 subjects each")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="save the pictures here")
    parser.add_argument("--workers", type=int, default=1, help="processes")
    arguments = parser.parse_args()

    models, n_subjects = (MODELS, 100) if arguments.full else (MODELS[:2], 4)
    true = {name: TRUE[name] for model in models for name in model.bounds}
    design = {subject: island_episodes(seed=subject) for subject in range(n_subjects)}
    options = dict(starts=5 if arguments.full else 1, workers=arguments.workers)
    result = fitting.recover_models(models, design, true, n_subjects, **options)

    for model in models:
        print(f"\nParameters of {model.name}\n{result.parameters(model.name)}")
    for by in ("bic", "aic"):
        print(f"\nBest by {by.upper()}\n{result.confusion(by).round(2)}")
    print(f"\n{(~result.fits.converged).sum()} of {len(result.fits)} fits did not converge.")
    if arguments.figures:
        arguments.figures.mkdir(parents=True, exist_ok=True)
        result.plot().figure.savefig(arguments.figures / "fitting-confusion.png", dpi=80)
        figure = result.parameters(models[-1].name).plot()
        figure.savefig(arguments.figures / "fitting-recovery.png", dpi=80)


if __name__ == "__main__":
    main()
