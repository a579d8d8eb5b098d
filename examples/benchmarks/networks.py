"""Other people's networks at full size: is the model right, and what does a std cost?

It downloads two pretrained models from Hugging Face, and needs transformers and timm. timm needs a
torchvision that matches torch; leave it out with --only.
"""

import time
from functools import partial

import harness
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn.models import SchNet

from sknngp import NNGPRegressor
from sknngp.data.rows import take

N_ROWS, N_COMPARED = 24, 3


def neighbours(pos: torch.Tensor, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """SchNet's own neighbour list needs a compiled extra; this one does not."""
    close = (torch.cdist(pos, pos).fill_diagonal_(torch.inf) < 5) & (batch[:, None] == batch)
    edges = close.nonzero().T
    return edges, (pos[edges[0]] - pos[edges[1]]).norm(dim=1)


def schnet(rng, quick: bool):
    """Each case gives a module, rows, a call of it on rows, and any layers to drop before."""
    module = SchNet(*((8, 8, 1) if quick else ()), cutoff=5, interaction_graph=neighbours)
    sizes = rng.integers(12, 26, N_ROWS)
    X = [Data(z=torch.randint(1, 9, (n,)), pos=1.5 * torch.randn(n, 3)) for n in sizes]

    def call(rows):
        batch = Batch.from_data_list(rows)
        return module(batch.z, batch.pos, batch.batch)

    return module, X, call, [module.lin1, module.lin2]


def minilm(rng, quick: bool):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    module = AutoModelForSequenceClassification.from_pretrained(name, num_labels=1)
    words = ["stir", "heat", "the", "acid", "salt", "in", "water", "until", "dry", "slowly"]
    texts = [" ".join(rng.choice(words, rng.integers(5, 14))) for _ in range(N_ROWS)]
    X = AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    return module, X, lambda rows: module(**rows).logits, []


def resnet18(rng, quick: bool):
    import timm

    module = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=1)
    return module, torch.randn(N_ROWS, 3, 96, 96), module, [module.fc]


CASES = {"schnet": schnet, "minilm": minilm, "resnet18": resnet18}


def brute_force(module, call, layers, rows, n_passes: int) -> np.ndarray:
    """Return the covariance under torch's dropout. One seed gives every row the same masks."""
    for layer in module.modules():
        layer.training = isinstance(layer, torch.nn.Dropout)
    for layer in layers:
        layer.register_forward_pre_hook(
            lambda _, h: h[0] * torch.dropout(torch.ones(h[0].shape[1]), 0.1, True)
        )
    outputs = np.empty((N_COMPARED, n_passes))
    for row, seed in np.ndindex(outputs.shape):
        torch.manual_seed(seed)
        outputs[row, seed] = call(take(rows, slice(row, row + 1))).item()
    return np.cov(outputs)


def seconds(function, n_times: int) -> float:
    function()
    began = time.process_time()
    for _ in range(n_times):
        function()
    return (time.process_time() - began) / n_times


@torch.no_grad()
def job(name: str, seed: int, *, quick: bool) -> list[dict]:
    torch.manual_seed(seed)
    module, X, call, layers = CASES[name](rng := np.random.default_rng(seed), quick)
    module.eval()
    own = call(X).numpy().ravel()
    y, half = own + own.std() * rng.normal(size=N_ROWS), N_ROWS // 2
    known, unseen, one = (take(X, slice(*ends)) for ends in [(half,), (half, None), (1,)])
    model = NNGPRegressor(module, prefit=True).fit(known, y[:half], X_val=unseen, y_val=y[half:])
    forward, std = (
        seconds(f, 2 if quick else 30)
        for f in (partial(call, one), partial(model.predict, one, True))
    )
    features = model.set_params(calibrate=False).fit(X, y).kernel_features(X)[:N_COMPARED]
    expected = brute_force(module, call, layers, X, 8 if quick else 300)
    return [
        {
            "largest error of the mean": float(np.abs(model.predict(X) - own).max()),
            "error of the kernel": np.linalg.norm(features @ features.T - expected)
            / np.linalg.norm(expected),
            "forward pass, ms": 1000 * forward,
            "std over forward pass": std / forward,
        }
    ]


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    args = options.parse_args(argv)
    jobs = [
        {"name": n, "seed": s}
        for s in args.seeds
        for n in (["schnet"] if args.quick else args.only)
    ]
    run = partial(job, quick=args.quick)
    results = harness.run_jobs(run, jobs, harness.folder(args, "networks"), args.jobs)
    groups = results.drop(columns="seed").groupby("name", sort=False)
    table: pd.DataFrame = groups.agg(partial(harness.mean_and_error, digits=2))
    table["largest error of the mean"] = (
        groups["largest error of the mean"].max().map("{:.0e}".format)
    )
    harness.show("Against the module itself", table)


if __name__ == "__main__":
    main()
