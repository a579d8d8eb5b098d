import re
from pathlib import Path

import pytest

from sknngp.estimators.predictor import Predictor

ROOT = Path(__file__).parents[2]
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_code_on_a_page_runs_from_top_to_bottom(page, short_training, monkeypatch):
    fitted, keep = [], Predictor._keep
    monkeypatch.setattr(Predictor, "_keep", lambda *given: fitted.append(page) or keep(*given))
    exec("\n".join(PAGES[page]), {"__name__": page})
    assert fitted, "The page's code never got as far as fitting a model."
