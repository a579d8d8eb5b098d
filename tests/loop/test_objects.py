"""Campaigns on dicts, graphs and other objects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from torch_geometric.data import InMemoryDataset

from sknngp import read_store
from sknngp.data.objects import digest, objects_in
from sknngp.data.rows import count, take
from sknngp.loop import StoreError, learner
from tests.helpers import small
from tests.loop.helpers import campaign, run, stored
from tests.networks import PooledGIN, Tabular, entries, graphs


def dataset(n_rows, seed=0):
    rows = InMemoryDataset()
    rows.data, rows.slices = rows.collate(graphs(n_rows, seed=seed)[0])
    return rows, None


def oracle(row):
    if (value := float(row["x"].sum())) > 2.5:
        raise RuntimeError("It crashed.")
    return value


@pytest.mark.filterwarnings("ignore:The oracle failed")
@pytest.mark.parametrize(
    ("make", "module"), [(entries, Tabular), (graphs, PooledGIN), (dataset, PooledGIN)]
)
def test_a_campaign_resumes_with_its_initial_and_added_rows(tmp_path, make, module):
    def opened(seed=0, **options):
        model = small(module=module, max_steps=3)
        return campaign(make(30, seed=seed)[0], model=model, store=tmp_path / "store", **options)

    first = opened(X_initial=make(3, seed=1)[0], y_initial=[1, 2, 3])
    added = first.add_candidates(more := make(4, seed=2)[0])
    first.tell(added[:2], [0.5, 1.5])
    run(first, oracle, 3)
    batch = first.ask()
    first.to_frame().to_csv(tmp_path / "sheet.csv")

    again, sheet = opened(), pd.read_csv(tmp_path / "sheet.csv")
    assert_array_equal(again.add_candidates(more), added)
    assert count(again.X_pool) == 34
    assert list(map(digest, objects_in(take(again.X_pool, added)))) == list(
        map(digest, objects_in(more))
    )
    assert_array_equal(again.predict(more), first.predict(more))
    sheet.loc[sheet.state == "pending", "target"] = 1.0
    assert sorted(again.tell_frame(sheet)) == sorted(batch)
    assert read_store(tmp_path / "store").target.count() == 3 + 2 + 20 - len(again.failed_)
    with pytest.raises(StoreError, match="different pool"):
        opened(seed=5)


@dataclass
class Sample:
    spectrum: torch.Tensor


def test_other_objects_are_known_by_their_content(tmp_path):
    def opened(rows):
        model = small(
            module=torch.nn.Linear(3, 1), collate=lambda r: torch.stack([s.spectrum for s in r])
        )
        return campaign(
            [Sample(row.clone()) for row in rows], model=model, store=tmp_path / "store"
        )

    spectra = torch.randn(20, 3)
    first = run(opened(spectra), lambda sample: sample.spectrum.sum(), 2)
    assert opened(spectra).to_frame().equals(first.to_frame())
    first.tell(first.add_candidates([Sample(torch.ones(3))]), [3.0])
    with pytest.raises(StoreError, match="only a digest"):
        opened(spectra)
    assert len(opened(torch.cat([spectra, torch.ones(1, 3)])).labels()[1]) == 11
    with pytest.raises(StoreError, match="different pool"):
        opened(spectra + 1e-3)


def test_a_store_that_holds_the_objects_own_text_opens(tmp_path, monkeypatch):
    pool = [{"heat": heat, "gas": "Ar"} for heat in np.arange(9.0).tolist()]
    with monkeypatch.context() as patch:
        patch.setattr(learner, "holds_objects", lambda pool: False)
        stored(tmp_path / "store", pool).tell([1, 4], [2.0, 3.0])
    assert stored(tmp_path / "store", pool).labels()[1].tolist() == [2, 3]


def test_a_row_that_would_block_every_ask_is_not_added():
    learner = run(
        campaign(graphs(20)[0], model=small(module=PooledGIN, max_steps=3)),
        lambda row: row.x.sum(),
        2,
    )
    gap, other = graphs(2, seed=1)[0]
    gap.x[0], other.pos = np.nan, None
    for row, error in ((gap, ValueError), (other, KeyError), (None, (AttributeError, TypeError))):
        with pytest.raises(error):
            learner.add_candidates([row])
    assert (len(learner.X_pool), len(learner.ask())) == (20, 5)
