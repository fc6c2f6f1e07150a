"""Runs from before and after an edit to a user's model are never taken for each other."""

import sys
from importlib import import_module, invalidate_caches, reload
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

from lightning_sbr import UserError, report, resume, train, tune
from lightning_sbr.config import resolve
from lightning_sbr.models import code_fingerprint
from lightning_sbr.study import child, comparing
from lightning_sbr.study.plan import Study
from lightning_sbr.study.tuning import Search

DATA = {"name": "demo", "sessions": 200, "items": 50}
MODEL = "from lightning_sbr.models import POP\nclass Mine(POP): pass\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    invalidate_caches()


def forget():
    """As if in a new process."""
    for name in [name for name in sys.modules if name.startswith("lab")]:
        del sys.modules[name]


def fingerprint(model):
    return code_fingerprint(resolve({"model": model}), running=True)


@pytest.fixture(autouse=True)
def lab(monkeypatch):
    monkeypatch.syspath_prepend(".")
    write(
        {
            "lab/mine.py": MODEL,
            "study.yaml": yaml.dump({"models": ["lab.mine.Mine"], "data": [DATA]}),
        }
    )
    yield
    forget()


def edit(*_):
    write({"lab/mine.py": MODEL + "Mine.edited = True\n"})


def test_an_edited_model_is_neither_reused_nor_averaged_with_its_old_self(sbr):
    train("lab.mine.Mine", DATA, wandb={"mode": "disabled"})
    (job,) = Study.read(Path("study.yaml")).jobs
    assert "finished in runs" in sbr("compare", "study.yaml", "--dry_run")[1]
    folder_before = job.folder_name("data")

    edit()
    assert "not run" in sbr("compare", "study.yaml", "--dry_run")[1]
    assert job.folder_name("data") != folder_before
    train("lab.mine.Mine", DATA, seed=1, wandb={"mode": "disabled"})
    assert report("runs").frame()["seeds"].to_list() == [1, 1]


@pytest.mark.parametrize(
    ("statement", "used"),
    [
        ("import lab_layers", "lab_layers.py"),
        ("from lab_layers import WIDTH", "lab_layers.py"),
        ("from . import layers", "lab/layers.py"),
        ("from .deep.layers import *", "lab/deep/layers.py"),
        ("import lab.deep.layers as layers", "lab/deep/__init__.py"),
        ("from lab.deep import circular", "lab/layers.py"),
        ("def later():\n import absent, lab_broken, torch.nn, lab.layers", "lab/layers.py"),
    ],
)
def test_what_the_model_imports_counts_and_nothing_else_does(statement, used):
    plain = ["lab_layers.py", "lab/layers.py", "lab/deep/layers.py", "lab/deep/__init__.py"]
    write(dict.fromkeys(plain, "WIDTH = 1\n") | {"lab/mine.py": MODEL + statement})
    write({"lab/deep/circular.py": "from .. import layers, mine", "lab_broken.py": "print 1"})
    before = fingerprint("lab.mine.Mine")
    write({"lab/plots.py": "pass"})
    forget()
    assert fingerprint("lab.mine.Mine") == before
    write({used: "WIDTH = 22\n"})
    forget()
    assert fingerprint("lab.mine.Mine") != before


def test_a_library_outside_site_packages_is_not_read_but_a_file_beside_it_is():
    """As `pip install --target` leaves it. Parsing all of torch would take minutes."""
    write({"lab_torch.py": "", "lab_torch-1.dist-info/RECORD": "lab_torch.py,,\n\n"})
    write({"lab_layers.py": "", "lab/mine.py": MODEL + "import lab_torch, lab_layers"})
    assert import_module("lab.mine").Mine.source_files.loaded.keys() == {"lab.mine", "lab_layers"}


@pytest.mark.parametrize("reloaded", [[], ["lab.mine"], ["lab.layers"]])
def test_an_edit_that_was_not_wholly_reloaded_passes_for_neither_version(reloaded):
    write({"lab/layers.py": "WIDTH = 1", "lab/mine.py": "from .layers import WIDTH\n" + MODEL})
    old = fingerprint("lab.mine.Mine")
    forget()
    import_module("lab.mine")
    write({"lab/layers.py": "WIDTH = 22"})
    for name in reloaded:
        reload(sys.modules[name])
    stale = fingerprint("lab.mine.Mine")
    for name in ("lab.layers", "lab.mine"):
        reload(sys.modules[name])
    new = fingerprint("lab.mine.Mine")
    forget()
    assert len({old, stale, new, fingerprint("lab.mine.Mine")}) == 3
    assert fingerprint("pop") is None


def test_an_edit_during_a_study_fails_the_waiting_runs(sbr, monkeypatch):
    write_down = comparing._write_down
    monkeypatch.setattr(comparing, "_write_down", lambda *given: edit(write_down(*given)))
    code, _, notes = sbr("compare", "study.yaml", "--wandb.mode", "disabled")
    assert (code, "Running" in notes, "edited meanwhile" in notes) == (1, False, True)


def test_a_run_that_loaded_an_edit_as_it_started_is_set_aside(monkeypatch):
    def start_after_an_edit(*_, **__):  # in this process, which is quicker
        edit(forget())
        train("lab.mine.Mine", DATA, out="run", wandb={"mode": "disabled"})
        return Mock()

    monkeypatch.setattr(child, "subprocess", Mock(Popen=start_after_an_edit))
    started = child.Child(resolve({"model": "lab.mine.Mine"}), Path("run"), {})
    assert (started.stop(), started.run.finished) == (child.EDITED, False)
    assert Path(f"run-{fingerprint('lab.mine.Mine')}", "results.json").exists()


def test_a_run_resumed_after_an_edit_records_both_versions(monkeypatch):
    write({"lab/mine.py": (network := MODEL.replace("POP", "STAMP"))})
    old = fingerprint("lab.mine.Mine")
    options = {"select": False, "trainer.max_epochs": 1, "wandb.mode": "disabled"}
    with monkeypatch.context() as patch:
        patch.setattr("lightning_sbr.training._finish", Mock())
        train("lab.mine.Mine", DATA, out="run", **options)
    write({"lab/mine.py": network + "Mine.edited = True"})
    forget()
    assert resume("run").results["code"] == f"{old}+{fingerprint('lab.mine.Mine')}"


def test_an_edit_during_a_search_stops_it(monkeypatch):
    write({"lab/mine.py": MODEL.replace("POP", "STAMP")})
    monkeypatch.setattr(Search, "_try", edit)
    with pytest.raises(UserError, match="was edited since"):
        tune("lab.mine.Mine", DATA, trials=2)
