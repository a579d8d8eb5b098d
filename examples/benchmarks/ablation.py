"""What does each heuristic bring? Each is switched off in turn, on the problems that it is for.

This guided the defaults, so it runs on the tuning seeds. ± is the standard error over fits.
"""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import harness
import luck
import numpy as np
import outside
import pandas as pd
import simulators
import tables
from sklearn.datasets import make_friedman1
from torch.nn import Dropout

from sknngp import BayesianMLPRegressor, NNGPRegressor, metrics, select_batch
from sknngp.kriging.covariance import powers
from sknngp.kriging.search import Likelihood
from sknngp.kriging.warps import PowerFamily
from sknngp.models.belief import HeldOut
from sknngp.models.kriging import kriging_members

MODELS = {
    "stack": NNGPRegressor,
    "network": partial(NNGPRegressor, members="network"),
    "bayesian": BayesianMLPRegressor,
}
POOL_ROWS = 5000
UNIT_CUBE = ("Franke2", "Friedman6D", "SobolG")


def ten(*counts: int) -> list[tuple[str, int]]:
    return [(name, n_labels) for n_labels in counts for name in tables.TEN_TABLES]


# A suite is a model, the problems with their label counts, and how many of the seeds it needs.
SUITES = {
    "simulators": ("stack", [(name, 110) for name in simulators.THIRTEEN], 1),
    "ripples": ("stack", [(name, 110) for name in simulators.RIPPLES], 1),
    "tables, 50": ("stack", ten(50), 3),
    "tables, 1,000": ("stack", ten(1000), 1),
    "unit cube": ("stack", [(name, 110) for name in UNIT_CUBE], 3),
    "noise": ("stack", [("noise", n) for n in (30, 100)], 3),
    "clumps": ("stack", [(f"{name} clumped", 120) for name in ("Piston", "RobotArm")], 3),
    "outside": ("stack", [(f"{name} outside", 100) for name in simulators.THIRTEEN[:-1]], 1),
    "outside, 1,000": ("stack", [(f"{name} outside", 1000) for name in ("Ishigami", "SobolG")], 3),
    "tables, outside": ("stack", [(f"{name} outside", 300) for name in tables.TEN_TABLES], 1),
    "holes": ("stack", [(f"{name} hole", 100) for name in simulators.THIRTEEN[:-1]], 1),
    "groups": ("stack", [("groups", n * luck.BATCH_ROWS) for n in (8, 12, 20)], 3),
    "peak": ("stack", [("peak", n) for n in (40, 80)], 3),
    "decades": ("stack", [("decades", 20)], 3),
    "network, outside": ("network", [(f"{name} outside", 300) for name in tables.TEN_TABLES], 1),
    "Franke2, chosen": ("stack", [("Franke2 chosen", 240)], 3),
    "Bayesian network": ("bayesian", [(name, 800) for name in ("kin40k", "sgemm")], 3),
    "network": ("network", ten(100, 1000), 3),
    "network, 1,000": ("network", ten(1000), 3),
    "network, 30": ("network", ten(30), 3),
    "network, simulators": ("network", [(name, 110) for name in simulators.THIRTEEN], 1),
    "network, 100 columns": ("network", [("wide", n) for n in (150, 200, 300, 400)], 1),
    "network, chosen": ("network", [(f"{name} chosen", 2304) for name in ("kin40k", "pol")], 3),
    "network, naval": ("network", [("uci_splits:naval", n) for n in (3000, 4000)], 1),
}


def without(member: str) -> dict:
    def members(X):
        return {name: m for name, m in kriging_members(X).items() if name != member}

    return {"estimators.nngp.kriging_members": members}


def unwarped(X) -> dict:
    return {name: replace(m, warp_target=False) for name, m in kriging_members(X).items()}


def fixed_powers(count: int):
    return powers(count)._replace(limit=0.0)


def unshifted(X, of=PowerFamily.of):
    return replace(of(X), near_zero=np.zeros(X.shape[1], dtype=bool))


def unrefitted(self, n_evaluations, start=None, maximise=Likelihood.maximise):
    return maximise(self, n_evaluations) if start is None else start


def unpooled(self, values):
    offsets = values - self.centre
    return offsets @ (offsets / self.std**2) / 2, offsets / self.std**2


def unrevised(trials, final, task):
    return HeldOut.joined([trial.errors for trial in trials])


def no_dropout(n_rows: int):
    return Dropout(0.0)


def once(shape: tuple[int, int], *_):
    return np.ones((1, shape[1]))


NUGGET = {"kriging.search.NUGGET": 1e-6, "kriging.process.NUGGET": 1e-6}
UNREFITTED = {"kriging.search.Likelihood.maximise": unrefitted, "kriging.tuning._FRESH_ROWS": 0}
# Each switch is its suite, and the names in the package to replace.
SWITCHES = {
    "warps of the columns": ("simulators", {"kriging.columns.powers": fixed_powers}),
    "warp of the target": ("simulators", {"estimators.nngp.kriging_members": unwarped}),
    "noise down to 1e-13, not 1e-6": ("simulators", NUGGET),
    "smooth member": ("simulators", without("smooth")),
    "additive member": ("simulators", without("additive")),
    "starts at short length scales": ("ripples", {"kriging.columns._STARTS": np.zeros((1, 3))}),
    "rough member": ("tables, 1,000", without("rough")),
    "pooled length scales": ("tables, 50", {"kriging.covariance.Prior.penalty": unpooled}),
    "hyperparameters per fold": ("tables, 50", UNREFITTED),
    "prior on the weights": ("tables, 50", {"models.weights._PRIOR_ROWS": 0}),
    "bootstrap of the weights": ("tables, 50", {"models.weights._bootstraps": once}),
    "sine waves": ("network, 1,000", {"nn.mlp._WAVES_PER_COLUMN": 0}),
    "penalty on the waves": ("network", {"nn.mlp._WAVE_PENALTY": 0}),
    "penalty on the gates": ("network, 100 columns", {"nn.mlp._GATE_PENALTY": 0}),
    "gain of the first layer": ("network, chosen", {"nn.mlp._FIRST_LAYER_GAIN": 1}),
    "tamed tails": ("network", {"nn.mlp.tame": lambda x: x}),
    "regularisation by the held-out error": (
        "network, simulators",
        {"nn.callbacks._STRENGTHS": (1, 1)},
    ),
    "dropout for few labels": ("network, 30", {"nn.architectures.AutoDropout": no_dropout}),
    "weight decay": ("network", {"nn.recipe._DECAY_PER_EPOCH": 0}),
    "warm-up of the learning rate": ("network", {"nn.recipe._WARM_UP": 1e-9}),
    "minor principal components": ("network, naval", {"data.scaling._MINOR": (0, 0)}),
    "floor of the noise model": ("network, 30", {"models.noise._FLOOR_QUANTILE": 0}),
    "tempered likelihood": ("network, 30", {"models.calibration._TEMPERING": 1}),
    "allowing for luck": ("network, 30", {"models.calibration._luck": lambda *_: 1}),
    "errors revised after the last cycle": (
        "Bayesian network",
        {"models.network._revised": unrevised},
    ),
    "shift of columns near zero": ("unit cube", {"kriging.warps.PowerFamily.of": unshifted}),
    "constant member": ("noise", {"models.weights.trust_over": lambda *_: 1.0}),
    "calibration by the harder rows": ("clumps", {"models.calibration._shortfall": lambda *_: 1}),
    "narrow peaks apart": ("peak", {"data.outliers._narrow": lambda *_: []}),
    "offset of a group": ("groups", {"models.calibration._OFFSET_SHARES": np.zeros(1)}),
    "rein on the network": ("tables, outside", {"models.rein.Rein.__call__": lambda _, m, *__: m}),
    "wider std in holes": ("holes", {"data.extent._REACH": np.inf}),
    "jackknife": ("outside", {"kriging.tuning.Tuning.jackknife": None}),
    "limited reach of the waves": ("outside, 1,000", {"kriging.columns._WAVE_REACH": (1e9, 1e9)}),
    "doubt about unseen values": (
        "network, outside",
        {"estimators.base.unseen_values": lambda *_: []},
    ),
    "prior for columns over decades": (
        "decades",
        {"kriging.columns._column_powers": lambda _, X: powers(X.shape[1])},
    ),
    "vetting of the network's batch": (
        "Franke2, chosen",
        {"selection.rules.vetted.Vetted._poor": lambda *_: False},
    ),
}


def switched_off(switch: str) -> ExitStack:
    """Return a context in which the heuristic is off."""
    stack = ExitStack()
    for name, value in SWITCHES[switch][1].items() if switch != "none" else ():
        stack.enter_context(patch(f"sknngp.{name}", value))
    return stack


def problem(name: str, design: str, n_labels: int, seed: int, data_dir) -> tuple:
    """Return the labelled rows, or else a pool, and the test rows, each with their labels."""
    rng, n_rows = np.random.default_rng(seed), n_labels + POOL_ROWS * (design == "chosen")
    if design in ("outside", "hole"):
        X, y, *_ = problem(name, "", outside.ROWS, seed, data_dir)
        test = outside.left_out(X, y, hole=design == "hole")
        return X[~test][:n_labels], y[~test][:n_labels], X[test], y[test]
    if name in (*simulators.THIRTEEN, *simulators.RIPPLES):
        simulator = simulators.load(name)
        X, X_test = simulator.sobol(n_rows, seed), simulator.random(300, [seed, 2])
        if design == "clumped":  # Four fifths of the rows lie in eight clumps.
            unit = rng.random((n_rows, simulator.n_columns))
            clumped = np.arange(n_rows // 5, n_rows)
            unit[clumped] = 0.9 * unit[clumped % 8] + 0.1 * unit[clumped]
            X = simulator.place(unit)
        return X, simulator.run(X), X_test, simulator.run(X_test)
    if name == "wide":  # Five of the columns matter.
        X, y = make_friedman1(n_rows + 1000, 100, noise=0.5, random_state=seed + n_rows)
    elif name == "decades":  # A smooth bowl in the logarithms of columns that span nine decades.
        X = 10 ** (logs := rng.uniform(-9, 0, (n_rows + 1000, 3)))
        y = np.sum(np.tanh((logs + np.array([7, 4, 2])) / 3) ** 2, axis=1)
    elif name == "groups":
        X, y, _ = luck.problem(name, n_rows // luck.BATCH_ROWS, seed, data_dir)
    elif name == "peak":  # The first row lies on a narrow peak, and has been run twice.
        X = rng.normal(size=(n_rows + 1000, 3))
        y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2
        X[1], y[:2] = X[0], 60
    elif name == "noise":
        X, y = rng.random((n_rows + 1000, 5)), rng.normal(size=n_rows + 1000)
    else:
        return tables.split(name.replace(":", "/"), data_dir, seed, n_rows)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def job(switch, model, name, n_labels, seed, *, data_dir, quick) -> list[dict]:
    """Chosen labels are a given quarter and three batches."""
    name, _, design = name.partition(" ")
    X, y, X_test, y_test = problem(name, design, n_labels, seed, data_dir)
    model = MODELS[model](random_state=seed, **(harness.QUICK if quick else {}))
    rows = np.arange(n_labels // 4 if design == "chosen" else n_labels)
    with switched_off(switch):
        for _ in range(3 * (design == "chosen")):
            model.fit(X[rows], y[rows])
            rows = np.r_[rows, select_batch(model, X, n_labels // 4, random_state=seed)]
        model.fit(X[rows], y[rows], groups=rows // luck.BATCH_ROWS if name == "groups" else None)
        mean, std = model.predict(X_test, return_std=True)
    return [
        {
            "log_rmse": np.log(harness.errors(mean, y_test)["rmse"]),
            "nll": metrics.gaussian_nll(y_test, mean, std),
            "miss": 100 * abs(metrics.interval_coverage(y_test, mean, std) - 0.9),
        }
    ]


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("--switches", nargs="+", default=list(SWITCHES), choices=SWITCHES)
    options.set_defaults(seeds=[0, 1, 2])
    args, rows = options.parse_args(argv), {}
    run = partial(job, data_dir=args.data_dir, quick=args.quick)
    for switch in args.switches:
        model, problems, n_seeds = SUITES[suite := SWITCHES[switch][0]]
        jobs = [
            {
                "switch": s,
                "model": model,
                "name": name,
                "n_labels": n,
                "seed": seed,
            }
            for s in ("none", switch)
            for name, n in ([(tables.SYNTHETIC, 12)] if args.quick else problems)
            for seed in args.seeds[: 1 if args.quick else n_seeds]
        ]
        results = harness.run_jobs(run, jobs, harness.folder(args, "ablation"), args.jobs)
        results = results.drop(columns="model").set_index(["switch", "name", "n_labels", "seed"])
        change = results.loc[switch] - results.loc["none"]
        rows[switch] = {
            "problems": suite,
            "log RMSE": harness.mean_and_error(change.log_rmse),
            "NLL": harness.mean_and_error(change.nll),
            "points from 90% coverage": harness.mean_and_error(change.miss, 1),
        }
    harness.show("The rise without each heuristic; above zero is a gain", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
