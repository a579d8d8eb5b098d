import importlib
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

pytestmark = pytest.mark.long
GALLERY = sorted((Path(__file__).parents[2] / "examples" / "gallery").glob("plot_*.py"))


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("script", GALLERY, ids=lambda path: path.stem)
def test_gallery_draws(script, short_training):
    runpy.run_path(script)
    assert pyplot.gcf().axes[0].has_data()


def test_quickstart(capsys, short_training):
    importlib.import_module("quickstart").main(
        ["--rounds=2", "--seeds=1", "--batch-size=20", "--test-runs=20", "--jobs=1"]
    )
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("minutes", "Kriging", "Diamond", "ratio"))
    assert Path("learning_curve.png").exists()


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize(
    "command",
    [
        "labels field --methods variance_reduction random lcmd mcdue@1 bmdal_reg",
        "labels small",
        "kriging simulators",
        "kriging tables",
        "ablation",
        "curves",
        "outside",
        "luck",
        "peaks",
        "optimum",
        "screening",
        "boundaries",
        "costs",
        "networks",
        "dynamics",
        "campaigns crashes",
        "campaigns workers",
        "speed --cases peer:maxdet select:lcmd batch:max_variance anchors:10000 predict:100000 "
        "steps:bare steps:skorch passes:ours passes:plain fit_size:1000 greedy_gain greedy_picks "
        "whole_round:ours fit:botorch:100 fit_shape:4:1 sparse_pool:20000:20000:fitted",
        "uncertainty coverage",
        "uncertainty uci",
        "uncertainty taxi",
        "uncertainty memory",
        "uci",
        "hydraulic",
        "airline",
        "qm9",
    ],
    ids=lambda command: "-".join(command.split()[:2]),
)
def test_a_benchmark_runs_and_resumes(command, capsys):
    name, *arguments = command.split()
    main, printed = importlib.import_module(name).main, []
    for _ in range(2):
        main([*arguments, "--quick", "--jobs=1", "--seeds=0"])
        written = {path: path.stat().st_mtime_ns for path in Path("results").glob("*/*.json")}
        printed.append((capsys.readouterr().out, written))
    assert "|" in printed[0][0]
    assert printed[0] == printed[1]
