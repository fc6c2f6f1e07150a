"""The manual's examples run as printed."""

import re
import shlex
import sys
from pathlib import Path

from lightning_sbr import Run, train

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def test_your_own_split(quick):
    exec(blocks("docs/data.md", "python")[0], {})
    assert train(**quick | {"data": "shop"}).results["test"]["examples"] == 2


def test_loading_a_run(quick, capsys):
    train(**quick)
    exec(blocks("docs/runs.md", "python")[0], {})
    assert capsys.readouterr().out.splitlines()[-1].startswith("sku-")


def test_your_own_model(sbr):
    Path("my_models.py").write_text(blocks("docs/extending.md", "python")[0])
    _, *arguments = shlex.split(blocks("docs/extending.md", "sh")[0])
    assert sbr(*arguments, "--out", "run", "--wandb.mode", "disabled")[0] == 0
    assert Run("run").load_model().table.shape == (500, 32)
    del sys.modules["my_models"]


def test_a_plain_trainer():
    names = {}
    exec(blocks("docs/extending.md", "python")[1], names)
    assert names["trainer"].callback_metrics["test/P@20"] > 20  # chance is 4


def test_the_readme(capsys):
    code = blocks("README.md", "python")[0]
    exec(code.replace("seed=1", "seed=1, wandb={'mode': 'disabled'}"), {})
    assert float(capsys.readouterr().out.split()[-1]) > 40  # chance is 4


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        links = re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)", page.read_text(encoding="utf-8"))
        for target, anchor in links:
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
            if anchor:
                titles = re.findall("^#+ (.*)", (page.parent / target).read_text("utf-8"), re.M)
                assert anchor in [
                    re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles
                ]
