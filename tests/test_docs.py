"""The manual's examples run as printed."""

import re
import shlex
import sys
from pathlib import Path

from lightning_sbr import Run, train
from lightning_sbr.study.plan import Study

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def test_your_own_split(quick):
    exec(blocks("docs/data.md", "python")[0], {})
    assert train(**quick | {"data": "shop"}).results["test"]["examples"] == 2


def test_from_a_click_log_to_recommendations(sbr):
    making, asking = blocks("docs/your-log.md", "python")
    exec(making, {})
    for line in blocks("docs/your-log.md", "sh")[0].splitlines():
        quiet = ["--wandb.mode", "disabled"] if " train " in line else []
        assert sbr(*shlex.split(line)[1:], *quiet)[0] == 0
    assert Path("next.csv").read_text().count("\n") == 1 + 500 * 20
    exec(asking, names := {})
    assert {"sku-8", "sku-9"} <= set(names["answer"].items)


def test_the_manuals_study_parses():
    Path("my_models.py").write_text(blocks("docs/extending.md", "python")[0])
    Path("clicks.csv").touch()
    Path("depth.yaml").write_text(blocks("docs/studies.md", "yaml")[0])
    assert len(Study.read(Path("depth.yaml")).jobs) == 2 * (3 + 2 * 3 + 1)
    del sys.modules["my_models"]


def test_the_manuals_results_are_those_of_the_committed_runs(python):
    python(ROOT / "experiments" / "write_results.py", "--check")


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
    exec(code.replace("seed=1", "seed=1, refit=False, wandb={'mode': 'disabled'}"), {})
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
