"""Finding the best row: Maximize against BoTorch's qLogNoisyExpectedImprovement.

Both get the same 10 labels, and choose 10 batches of 5. It needs the `benchmarks` extra.
"""

import time
import warnings
from functools import partial

import harness
import numpy as np
import objectives
import pandas as pd
import tables
import torch

from sknngp import ActiveLearner, BatchQuery, Maximize, NNGPRegressor

START, BATCH, ROUNDS = 10, 5, 10


def ours(problem, rows: pd.DataFrame, seed: int, quick: bool):
    """Yield each batch, and the CPU seconds that it took to fit and to select."""
    goal = Maximize(constraints=dict.fromkeys(range(1, problem.n_constraints + 1), (0, None)))
    model = NNGPRegressor(**(harness.QUICK if quick else {}))
    learner = ActiveLearner(BatchQuery(model, BATCH, goal, seed), problem.domain)
    positions = rows.index if problem.domain is learner.X_pool else learner.add_candidates(rows)
    while True:
        with warnings.catch_warnings(action="ignore"):
            learner.tell(positions, problem.labels(rows, seed))
            began = time.process_time()
            learner.refit()
            fitted = time.process_time()
            positions = learner.ask()
        yield (rows := learner.X_pool.iloc[positions]), fitted - began, time.process_time() - fitted


def botorch(problem, rows: pd.DataFrame, seed: int, quick: bool):
    """The same for SingleTaskGP on its defaults. A table's categories are one-hot."""
    from botorch.acquisition import GenericMCObjective, qLogNoisyExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf, optimize_acqf_discrete
    from botorch.sampling import SobolQMCNormalSampler
    from gpytorch.mlls import ExactMarginalLogLikelihood
    from sklearn.preprocessing import MinMaxScaler

    torch.manual_seed(seed)
    if listed := isinstance(problem, objectives.Experiments):
        choices = torch.tensor(MinMaxScaler().fit_transform(pd.get_dummies(problem.domain)))
    else:
        scaler, cube = MinMaxScaler(clip=True).fit(problem.bounds), np.zeros_like(problem.bounds)
        cube[1] = 1
    while True:
        X = choices[rows.index] if listed else torch.tensor(scaler.transform(rows.to_numpy()))
        began = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            model = SingleTaskGP(X, torch.tensor(problem.labels(rows, seed)))
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
            fitted = time.process_time()
            rule = qLogNoisyExpectedImprovement(
                model,
                X,
                SobolQMCNormalSampler(torch.Size([128])),
                GenericMCObjective(lambda y, X=None: y[..., 0]),
                constraints=[lambda y: -y[..., 1]] if problem.n_constraints else None,
            )
            if listed:
                picks = optimize_acqf_discrete(rule, BATCH, choices, 512, X_avoid=X)[0]
                batch = problem.domain.iloc[torch.cdist(picks, choices).argmin(dim=1).numpy()]
            else:
                starts = (1, 8) if quick else (10, 512)
                picks = optimize_acqf(rule, torch.tensor(cube), BATCH, *starts, {"maxiter": 200})[0]
                placed = np.clip(scaler.inverse_transform(picks.numpy()), *problem.bounds)
                batch = pd.DataFrame(placed, columns=rows.columns)
        yield batch, fitted - began, time.process_time() - fitted
        rows = pd.concat([rows, batch])


METHODS = {"sknngp": ours, "botorch": botorch}


def job(name: str, method: str, seed: int, *, data_dir, quick: bool) -> list[dict]:
    """Regret is the optimum less the best true value among the rows that were labelled."""
    problem, records = objectives.load(name, data_dir), []
    best = problem.values(start := problem.start(START, seed)).max()
    batches = METHODS[method](problem, start, seed, quick)
    for number, (rows, fit, select) in zip(range(1 if quick else ROUNDS), batches, strict=False):
        best = max(best, problem.values(rows).max())
        regret = max(problem.optimum - best, 0)
        records.append({"round": number, "regret": float(regret), "fit": fit, "select": select})
    return records


def random_needs(problem, regret: float) -> str:
    """Return how many random rows have this mean regret."""
    best = np.mean([np.maximum.accumulate(problem.random_values(s)) for s in range(50)], axis=0)
    reached = problem.optimum - best <= regret + 1e-9
    return f"{1 + reached.argmax():,}" if reached.any() else f"over {len(best):,}"


def report(results: pd.DataFrame, data_dir) -> None:
    table = {}
    for name, own in results.groupby("name", sort=False):
        runs = own.groupby(["seed", "method"])
        final, mean = runs.regret.last().unstack(), runs.regret.mean().unstack()
        digits = 4 if 0 < final.mean().max() < 0.1 else 2
        summary = partial(harness.mean_and_error, digits=digits)
        seconds = own.groupby("method")[["fit", "select"]].mean()
        table[name] = {
            "final regret": summary(final.sknngp),
            "BoTorch's": summary(final.botorch),
            "difference": summary(final.sknngp - final.botorch),
            "difference, mean of all rounds": summary(mean.sknngp - mean.botorch),
            "random labels to match": random_needs(
                objectives.load(name, data_dir), final.sknngp.mean()
            ),
            "seconds to select": "{sknngp:.2f} and {botorch:.2f}".format(**seconds["select"]),
            "seconds to fit": "{sknngp:.2f} and {botorch:.2f}".format(**seconds["fit"]),
        }
    harness.show("Regret, ours and BoTorch's", pd.DataFrame(table).T)


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("--only", nargs="+", help="other functions of botorch.test_functions")
    options.set_defaults(seeds=list(range(100, 110)))
    args = options.parse_args(argv)
    names = args.only or objectives.TABLES + objectives.FUNCTIONS
    jobs = [
        {"name": name, "method": method, "seed": seed}
        for seed in args.seeds
        for name in ([tables.SYNTHETIC, "ConstrainedHartmann"] if args.quick else names)
        for method in METHODS
    ]
    run = partial(job, data_dir=args.data_dir, quick=args.quick)
    report(harness.run_jobs(run, jobs, harness.folder(args, "optimum"), args.jobs), args.data_dir)


if __name__ == "__main__":
    main()
