"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.manual import BLOCK, ROOT, blocks, furnish
from tests.text.checkpoints import MINILM, require_download

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# They load large models, train many times or start four workers.
SLOW = "click-models", "encoders", "formats", "precision", "scaling", "serving"


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    furnish(folder := tmp_path_factory.mktemp("manual"))
    return folder


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(x, id=x.stem, marks=[pytest.mark.slow] * (x.stem in SLOW))
        for x in PAGES
        if blocks(x)
    ],
)
def test_the_examples_run(page, furnished, tmp_path):
    if MINILM in page.read_text():
        require_download(MINILM)
    folder = shutil.copytree(furnished, tmp_path / "work", symlinks=True)
    # In a process of its own, since an example may set the device or declare an op.
    command = [sys.executable, "-m", "tests.manual", page, folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-4000:]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(
        r"\]\(([\w./-]*)(?:#([^)]*))?\)", BLOCK.sub("", page.read_text())
    ):
        assert (target := page.parent / (file or page.name)).exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_source_names_only_pages_that_exist():
    texts = (path.read_text() for path in ROOT.glob("src/**/*.py"))
    named = {name for text in texts for name in re.findall(r"docs/[\w-]+\.md", text)}
    assert named and not {name for name in named if not (ROOT / name).exists()}
