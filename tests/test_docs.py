"""The manual's Python code and `mcxp` commands run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from support import output_of

from mcxp._cli import main

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_code(page, tmp_path):
    code = "\n".join(blocks(page, "python"))
    for library in {"matplotlib", "distributed"} & set(re.findall(r"\w+", code)):
        pytest.importorskip(library)
    strict = "import warnings, mcxp; warnings.simplefilter('error', mcxp.McxpWarning)\n"
    output_of(strict + code, cwd=tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        command
        for page in PAGES
        for block in blocks(page, "sh")
        for command in re.findall(r"(?:^|bin/)mcxp (.*)", block, re.M)
    ],
)
def test_commands(command, tmp_path, monkeypatch):
    if command.startswith("bootstrap"):
        pytest.importorskip("duckdb")
    monkeypatch.chdir(tmp_path)
    rows = (f"{k // 3},{'AB'[k // 3 % 2]},{k * k % 17}\n" for k in range(90))
    Path("orders.csv").write_text("user,arm,revenue\n" + "".join(rows))
    assert main(shlex.split(command)) == 0


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", PAGES[page].read_text("utf-8")):
        path = PAGES[page].parent / target
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


def test_ci_runs_the_readmes_test_command():
    assert (ROOT / ".ci" / "run").read_text().splitlines()[-1] in "".join(blocks("README.md", "sh"))
