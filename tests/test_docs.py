import re

import pytest

from tests.helpers import ROOT, output_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
}


# These need a launcher or settings, so test_distributed.py and test_libraries.py run them.
@pytest.mark.parametrize("page", sorted(EXAMPLES.keys() - {"distributed.md", "libraries.md"}))
def test_examples_run(page, tmp_path):
    output_of("\n".join(EXAMPLES[page]), cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_training_example_learns():
    printed = output_of((ROOT / "examples/train.py").read_text())
    assert float(re.search(r"Accuracy: ([\d.]+)%", printed)[1]) > 95 and printed.endswith("none")
