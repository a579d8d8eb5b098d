import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from sknngp.metrics import calibration_curve
from sknngp.plotting import CalibrationDisplay, LearningCurveDisplay, PerformanceProfileDisplay


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def history(*points):
    return [{"n_labels": n, "test_rmse": error} for n, error in points]


def test_learning_curves_show_the_mean_and_its_standard_error():
    runs = [history((10, 4), (30, 2)), history((10, 6), (20, 3), (30, 2), (40, 1))]
    display = LearningCurveDisplay.from_histories({"two": runs, "one": runs[0]})
    assert_allclose(display.lines_[0].get_xydata(), [[10, 5], [20, 3], [30, 2]])
    (band,) = display.bands_
    assert_allclose(band.get_paths()[0].vertices[:, 1].max(), 6)
    with pytest.raises(ValueError, match="X_test"):
        LearningCurveDisplay.from_histories({"none": [{"n_labels": 1}]})


def test_the_best_row_is_drawn_from_when_there_is_one():
    run = [{"n_labels": n, "best": best} for n, best in [(5, float("nan")), (10, 3), (15, 4)]]
    display = LearningCurveDisplay.from_histories({"ours": run}, "best")
    assert_allclose(display.lines_[0].get_ydata(), [float("nan"), 3, 4])
    assert display.ax_.get_ylabel() == "Best row, predicted"


def test_calibration_curves_share_one_diagonal(model, data):
    first = CalibrationDisplay.from_estimator(model, *data)
    second = CalibrationDisplay.from_estimator(model, *data, recalibrate=True, ax=first.ax_)
    assert len(first.ax_.lines) == 3
    assert_allclose(first.lines_[0].get_data(), calibration_curve(cdf=model.predict_cdf(*data)))
    assert_allclose(second.observed, calibration_curve(cdf=model.predict_cdf(*data, True))[1])


def test_profiles_are_named_by_a_frames_columns():
    display = PerformanceProfileDisplay.from_errors(pd.DataFrame({"a": [1, 1], "b": [2, 1]}))
    assert [line.get_label() for line in display.lines_] == ["a", "b"]
    assert display.lines_[1].get_ydata().tolist() == [0.5, 1, 1]
