"""Kernels of graph networks, transformers and networks with no dropout, against brute force."""

import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Batch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    ResNetConfig,
    ResNetForImageClassification,
)

from sknngp import NNGPRegressor
from tests.networks import PooledGIN, Potential, graphs, schnet

ROWS = np.random.default_rng(0).normal(size=(6, 4, 8))


def wrap(module, X, n_rows=6, n_targets=1, **params):
    model = NNGPRegressor(module, prefit=True, calibrate=False, random_state=0, **params)
    return model.fit(X, np.zeros((n_rows, n_targets)))


def brute_force(module, run, layers, rate, n_passes=600):
    """Return the outputs with random masks on the layers' inputs, which all lines share."""
    module = copy.deepcopy(module).eval().requires_grad_(False)
    for name in layers:
        module.get_submodule(name).register_forward_pre_hook(
            lambda _, h: h[0] * nn.functional.dropout(torch.ones(h[0].shape[1:]), rate)
        )
    torch.manual_seed(0)
    return torch.stack([run(module).detach() for _ in range(n_passes)], dim=-1).numpy()


def assert_covariance(features, outputs, tolerance=0.2):
    expected = np.cov(outputs.reshape(len(features), -1))
    assert np.linalg.norm(features @ features.T - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("covariance", ["linearized", "sampled"])
def test_atoms_share_the_masks_on_the_last_two_layers_of_schnet(covariance):
    module, batch = schnet(), Batch.from_data_list(X := graphs(6)[0])
    model = wrap(module, graphs(6, (2, 4), seed=1)[0], covariance=covariance, n_passes=150)
    outputs = brute_force(
        module, lambda m: m(batch.z, batch.pos, batch.batch), ["lin1", "lin2"], 0.1
    )
    assert_covariance(
        model.kernel_features(X), outputs, 0.2 if covariance == "linearized" else 0.35
    )
    assert_allclose(
        model.predict(X), module(batch.z, batch.pos, batch.batch).detach().ravel(), 1e-5
    )


@pytest.mark.parametrize(("covariance", "act"), [("sampled", "relu"), ("linearized", "tanh")])
def test_nodes_share_the_masks_of_a_dropout_layer(covariance, act):
    torch.manual_seed(0)
    module, X = PooledGIN(0.1, act), graphs(6)[0]
    outputs = brute_force(module, lambda m: m(Batch.from_data_list(X)), ["gin.dropout"], 0.1)
    assert_covariance(wrap(module, X, covariance=covariance).kernel_features(X), outputs, 0.25)


class OverEdges(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.drop = nn.Linear(2, 5), nn.Dropout(0.5)

    def forward(self, x, edge_index, batch):
        messages = self.drop(self.first(x[edge_index[0]])).sum(dim=1)
        return torch.zeros(int(batch.max()) + 1).index_add(0, batch[edge_index[0]], messages)


@pytest.mark.parametrize("counts", [(1, 2, 3, 3, 2, 1), (2, 6, 4, 3, 5, 4)])
def test_features_are_summed_over_a_graphs_own_edges(counts):
    # A ring has as many edges as nodes. With the second counts, so has the batch as a whole.
    module, rings = OverEdges(), graphs(6, (4, 5))[0]
    X = [ring.clone() for ring in rings]
    for row, n_edges in zip(X, counts, strict=True):
        row.edge_index = row.edge_index.repeat(1, 2)[:, :n_edges]
    expected = [module.first(row.x[row.edge_index[0]]).sum(dim=0).detach() for row in X]
    assert_allclose(wrap(module, rings).kernel_features(X), np.array(expected), atol=1e-5)


def test_a_layer_over_unknown_lines_is_refused_by_name():
    with pytest.raises(ValueError, match=r"'interactions.0.mlp.2'.*dropout_layers"):
        wrap(schnet(), graphs(6, (4, 7))[0], dropout_layers=["interactions.0.mlp.2"])
    with pytest.raises(ValueError, match=r"\['head'\].*lin2"):
        wrap(schnet(), graphs(6)[0], dropout_layers=["head"])


def tokens(lengths, width):
    mask = torch.arange(width) < torch.tensor(lengths)[:, None]
    numbers = torch.randint(1, 30, (len(lengths), 12), generator=torch.Generator().manual_seed(0))
    return {"input_ids": numbers[:, :width] * mask, "attention_mask": mask.long()}


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_text_encoder_has_the_variance_of_its_own_dropout(attention):
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    rates = {
        "hidden_dropout_prob": 0.03,
        "attention_probs_dropout_prob": 0,
        "initializer_range": 0.2,
    }
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=30, num_labels=1, attn_implementation=attention, **sizes, **rates
    )
    module, lengths = BertForSequenceClassification(config).eval(), [3, 9, 5, 7, 8, 4]
    model, X = wrap(module, tokens([3, 6, 5, 4, 6, 2], 6)), tokens(lengths, 9)
    assert_allclose(model.predict(X), module(**X).logits.detach().ravel(), atol=1e-6)
    features, outputs = model.kernel_features(X), []
    assert_allclose(model.kernel_features(tokens(lengths, 12)), features, atol=1e-6)
    for row in range(6):
        torch.manual_seed(0)
        outputs.append(module.train()(**{k: v[row].expand(3000, -1) for k, v in X.items()}).logits)
    assert_covariance(features, torch.stack(outputs).detach().numpy())


def test_a_resnet_is_masked_before_its_head():
    torch.manual_seed(0)
    config = ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic", num_labels=1
    )
    module, X = ResNetForImageClassification(config).eval(), torch.randn(6, 3, 16, 16)
    outputs = brute_force(module, lambda m: m(X).logits, ["classifier.1"], 0.1)
    assert_covariance((model := wrap(module, X)).kernel_features(X), outputs)
    assert_allclose(model.predict(X), module(X).logits.detach().ravel(), atol=1e-5)


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Flatten(), nn.Linear(32, 7), nn.SELU(), nn.Linear(7, 5))
        self.drop, self.heads = (
            nn.AlphaDropout(0.1),
            nn.ModuleList(nn.Linear(5, 1) for _ in range(3)),
        )

    def forward(self, x):
        h = self.drop(self.trunk(x))
        return torch.cat([head(h) for head in self.heads], dim=1), h


def test_every_head_counts_as_a_last_layer():
    features = wrap(Heads(), ROWS, n_targets=3).kernel_features(ROWS)
    assert features.shape == (6, 3, 7 + 3 * 5)
    assert (np.count_nonzero(features, axis=2) == 7 + 5).all()
    assert wrap(Heads(), ROWS, n_targets=5, output=1).kernel_features(ROWS).shape == (6, 5, 32 + 7)


class Encoder(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        torch.manual_seed(0)
        layer = nn.TransformerEncoderLayer(8, 2, 16, 0.02, batch_first=batch_first)
        self.encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=batch_first)
        self.out, self.batch_first = nn.Linear(8, 1), batch_first

    def forward(self, x):
        padding = (torch.arange(4) == 3).expand(len(x), 4)
        h = self.encoder(x if self.batch_first else x.transpose(0, 1), src_key_padding_mask=padding)
        return self.out(h[:, 0] if self.batch_first else h[0])


def test_a_transformer_with_a_padding_mask_has_all_its_features_on_either_axis():
    first, second = (
        wrap(Encoder(rows_first), ROWS).kernel_features(ROWS) for rows_first in (True, False)
    )
    assert first.shape == (6, 4 * (8 + 16 + 8))
    assert_allclose(first, second, atol=1e-9)


class Blocks(nn.Module):
    def __init__(self, reentrant):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.out, self.reentrant = nn.Linear(32, 9), nn.Linear(9, 2), reentrant
        self.block = nn.Sequential(nn.Linear(9, 9), nn.Dropout(0.1), nn.Tanh())

    def forward(self, x):
        h = self.first(x.flatten(1))
        for _ in range(2):
            h = (
                self.block(h)
                if self.reentrant is None
                else checkpoint(self.block, h, use_reentrant=self.reentrant)
            )
        return self.out(h)


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_changes_nothing(reentrant):
    models = (wrap(Blocks(how), ROWS, n_targets=2) for how in (reentrant, None))
    assert_allclose(*(model.kernel_features(ROWS) for model in models))


def test_the_forces_of_a_potential_have_a_kernel():
    torch.manual_seed(0)
    module, X = Potential(), torch.randn(6, 2)
    features = wrap(module, X, n_targets=3, inference_dropout=0.02).kernel_features(X)
    outputs = brute_force(module, lambda m: m(X.clone()), ["energy.0", "energy.2"], 0.02, 2500)
    for target in range(3):
        assert_covariance(features[:, target], outputs[:, target], 0.35)
