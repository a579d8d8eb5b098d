"""What every regressor promises."""

import pickle
import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from skorch.callbacks import Callback

from sknngp import ActiveLearner, BatchQuery
from tests.helpers import REGRESSORS, WITH_STACK, dense_variance, small

pytestmark = pytest.mark.usefixtures("short_search")


@pytest.fixture(scope="module", params=WITH_STACK)
def make(request):
    return WITH_STACK[request.param]


@pytest.fixture(scope="module")
def fitted(make, data):
    return make().fit(*data)


@pytest.fixture(scope="module", params=REGRESSORS)
def one_member(request, data):
    return REGRESSORS[request.param]().fit(*data)


def both(model, X):
    return np.array(model.predict(X, return_std=True))


def test_the_seed_fixes_the_result(make, fitted, data, pool):
    assert_array_equal(both(make().fit(*data), pool), both(fitted, pool))
    assert not np.allclose(both(make(random_state=1).fit(*data), pool), both(fitted, pool))


def test_a_row_does_not_depend_on_its_company_or_the_chunk_size(fitted, pool):
    expected = both(fitted, pool[:20])
    assert_allclose(both(fitted, pool[::-1])[:, :-21:-1], expected, rtol=1e-9)
    with sklearn.config_context(working_memory=1e-6):
        assert_allclose(both(fitted, pool[:20]), expected, rtol=1e-9)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_torch_is_left_alone_and_gradients_may_be_off(make, fitted, data, pool, mode):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with mode():
        query = BatchQuery(make(), batch_size=3).fit(*data)
        assert_array_equal(both(query, pool), both(fitted, pool))
        assert len(query.select(pool)) == 3
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_pickles(fitted, pool):
    assert_array_equal(both(pickle.loads(pickle.dumps(fitted)), pool), both(fitted, pool))


@pytest.mark.parametrize("rows", [[], [3], [3, 3, 3], list(range(300))])
def test_posterior_variance_is_the_papers_equation(one_member, pool, rows):
    features = one_member.kernel_features(pool)
    expected = dense_variance(features[:40], features[rows], one_member.jitter_)
    assert_allclose(one_member.posterior_variance(pool[:40], pool[rows]), expected, rtol=1e-5)


def test_the_default_anchors_are_the_training_rows(one_member, data, pool):
    variance = one_member.posterior_variance
    assert_allclose(variance(pool), variance(pool, data[0]))


def test_all_views_of_the_uncertainty_agree(fitted, pool):
    X = pool[:5]
    (mean, std), (epistemic, aleatoric) = both(fitted, X), fitted.predict_variance(X)
    cov = fitted.predict(X, return_cov=True)[1]
    assert min(epistemic.min(), aleatoric.min()) > 0
    assert_allclose(fitted.predict(X), mean)
    assert_allclose([epistemic + aleatoric, np.diag(cov)], [std**2] * 2)
    for kind, variance in {
        "predictive": std**2,
        "epistemic": epistemic,
        "aleatoric": aleatoric,
    }.items():
        half = 1.959963985 * np.sqrt(variance)
        assert_allclose(
            fitted.predict_interval(X, 0.95, kind), [mean - half, mean + half], atol=1e-8
        )
    samples = fitted.sample_y(X, 20_000, random_state=0)
    assert_allclose((samples.mean(axis=1) - mean) / std, 0, atol=0.03)
    assert_allclose((np.cov(samples) - cov) / np.outer(std, std), 0, atol=0.04)


@pytest.mark.parametrize("recalibrate", [False, True])
@pytest.mark.parametrize("level", [0.5, 0.9999])
def test_the_cdf_inverts_the_interval(fitted, pool, recalibrate, level):
    upper = fitted.predict_interval(pool, level, recalibrate=recalibrate)[1]
    assert_allclose(fitted.predict_cdf(pool, upper, recalibrate), (1 + level) / 2)


@pytest.mark.parametrize("make", REGRESSORS.values(), ids=REGRESSORS)
def test_results_follow_the_units_of_the_data(make, data, pool):
    moved = make().fit(data[0] * 1e3 + 1.7e9, data[1] * 1e-3 - 4e4)
    mean, std = both(moved, pool * 1e3 + 1.7e9)
    assert_allclose([(mean + 4e4) * 1e3, std * 1e3], both(make().fit(*data), pool), atol=2e-3)


def test_several_targets(make, data, pool):
    y, units = np.column_stack([data[1], np.abs(data[0][:, 0] * data[0][:, 1])]), [1, 2**20]
    model = make().fit(data[0], y * units)
    mean, std = both(model, pool)
    assert mean.shape == model.posterior_variance(pool).shape == (300, 2)
    assert_allclose(std / units, both(make().fit(data[0], y), pool)[1], rtol=1e-3)
    assert_allclose(np.diagonal(model.predict(pool, return_cov=True)[1]).T, std**2)
    assert model.sample_y(pool, 7).shape == (300, 2, 7)
    assert model.kernel_features(pool).shape[:2] == (300, *model.jitter_.shape)


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_a_handful_of_rows_is_enough(make, data, pool, n_rows):
    mean, std = both(make().fit(data[0][:n_rows], data[1][:n_rows]), pool)
    assert np.isfinite(mean).all()
    assert std.min() > 0.01


def test_constant_labels_and_columns_keep_the_std_positive(make, data):
    mean, std = both(make().fit(np.ones((20, 3)), np.full(20, 7.0)), data[0])
    assert np.isfinite(mean).all()
    assert std.min() > 0


@pytest.mark.parametrize("label", [0, 300])
def test_labels_that_are_all_alike_do_not_make_the_model_certain(make, data, pool, label):
    model = make().fit(data[0][:10], np.full(10, label))
    assert np.median(model.predict(pool, return_std=True)[1]) > 0.1 * max(label, 1)
    assert model.predict_variance(pool)[0].mean() > 1e-3 * max(label, 1) ** 2


def test_works_in_a_campaign(make, pool):
    learner = ActiveLearner(BatchQuery(make(), batch_size=10), pool)
    assert len(set(learner.run(np.sum, 2, verbose=False).labels()[0])) == 20


CONTAINERS = {
    "int8": lambda X: X.astype(np.int8),
    "float16": lambda X: X.astype(np.float16),
    "object": lambda X: X.astype(object),
    "fortran": np.asfortranarray,
    "list": lambda X: X.tolist(),
    "sparse": sparse.coo_matrix,
    "tensor": torch.tensor,
    "pandas": lambda X: pd.DataFrame(X, columns=list("abc"), index=np.arange(len(X))[::-1] // 2),
    "nullable": lambda X: pd.DataFrame(X, columns=list("abc")).astype("Int64"),
    "polars": lambda X: pl.DataFrame(X, schema=list("abc")),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_answer(container, data, pool):
    X, y, pool = np.round(data[0] * 9), data[1], np.round(pool * 9)
    plain = BatchQuery(small(), random_state=0).fit(X, y)
    other = BatchQuery(small(), random_state=0).fit(container(X), y[:, None])
    assert_array_equal(both(other, container(pool)), both(plain, pool))
    assert_array_equal(
        other.select(container(pool), container(pool[:4])), plain.select(pool, pool[:4])
    )


def spoil(values, bad):
    values = values.copy()
    values.flat[4] = bad
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (spoil(X, np.inf), y), "infinity"),
        (lambda X, y: (X, spoil(y, np.nan)), "y contains NaN"),
        (lambda X, y: (np.ma.masked_greater(X, 1), y), "masked"),
        (lambda X, y: (X, pd.Series(pd.to_timedelta(y, "s"))), "durations"),
        (lambda X, y: (pl.DataFrame(X).with_columns(t=pl.date(2020, 1, 1)), y), "dates"),
        (lambda X, y: (X, y, None, 100 * X + 1000, y), "transform_input"),
        (lambda X, y: (X, y[1:]), "79 labels for 80 rows"),
        (lambda X, y: (X[:0], y[:0]), "0 sample"),
        (lambda X, y: (X[:, :, None], y), "takes a table"),
        (lambda X, y: (X, y, -np.ones(80)), "Negative"),
        (lambda X, y: (X, y, None, X), "both X_val and y_val"),
        (lambda X, y: (X, y, None, X, np.c_[y, y]), "y_val has 2 targets"),
    ],
)
def test_bad_data_names_its_cause_and_leaves_no_model(make, data, change, message):
    model = make()
    with pytest.raises(ValueError, match=message):
        model.fit(*change(*data))
    with pytest.raises(NotFittedError):
        model.predict(data[0])


@pytest.mark.parametrize(
    "params",
    [
        {"max_steps": 0},
        {"hidden_layer_sizes": (8, 0)},
        {"device": "tpu"},
        {"jitter": 0},
        {"l2": -1},
    ],
)
def test_a_bad_parameter_is_named(make, data, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        make(**params).fit(*data)


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_divergence_is_an_error(make, data, rate):
    with pytest.raises(ValueError, match="diverged"):
        make(learning_rate=rate).fit(*data)


@pytest.fixture
def ctrl_c_is_heard():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_gets_through_and_the_last_fit_survives(make, data, ctrl_c_is_heard):
    class Interrupt(Callback):
        def on_batch_end(self, net, **kwargs):
            signal.raise_signal(signal.SIGINT)

    model = make(warm_start=True).fit(*data)
    before = both(model, data[0])
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[Interrupt()]).fit(data[0][:, :2], data[1])
    assert_array_equal(both(model, data[0]), before)


def test_bad_questions_are_refused(fitted, pool):
    for ask, message in [
        (lambda: fitted.predict(np.zeros((10_001, 3)), return_cov=True), "10001 rows"),
        (lambda: fitted.predict(pool, return_std=True, return_cov=True), "at most one"),
        (lambda: fitted.predict(pool[:, :2]), "2 features"),
        (lambda: fitted.predict_interval(pool, 90), "level"),
        (lambda: fitted.predict_interval(pool, kind="total"), "kind"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("strategy", ["variance_reduction", "max_variance", "lcmd"])
def test_a_gpu_model_gives_the_same_results_without_its_gpu(
    make, data, pool, strategy, monkeypatch
):
    query = BatchQuery(make(device="cuda"), 3, strategy, random_state=0).fit(*data)
    expected, picks, image = both(query, pool), query.select(pool), pickle.dumps(query)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert_allclose(both(pickle.loads(image), pool), expected, rtol=1e-6)
    assert_array_equal(pickle.loads(image).select(pool), picks)


def test_reordered_targets_and_numbered_columns_are_refused(data):
    X, y = pd.DataFrame(data[0]), pd.DataFrame({"u": data[1], "v": -data[1]})
    with pytest.raises(ValueError, match="y_val must be in the same order"):
        small().fit(X, y, X_val=X, y_val=y[["v", "u"]])
    with pytest.raises(ValueError, match="X must be in the same order"):
        small().fit(X, y).predict(X[[2, 1, 0]])


def test_one_wild_input_does_not_flatten_its_column(data):
    model = small(max_steps=200, calibrate=False).fit(spoil(data[0], 999_999), data[0][:, 1])
    assert model.score(data[0], data[0][:, 1]) > 0.8
