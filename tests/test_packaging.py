import json
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_trains_outside_the_checkout(python, monkeypatch, tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", ROOT)
    (wheel,) = Path("dist").iterdir()
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", wheel)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    home = python("-c", "import lightning_sbr; print(lightning_sbr.__file__)").stdout
    assert Path(home.strip()).is_relative_to(tmp_path)
    quick = "--model srgnn --data.sessions 50 --patience 1 --wandb.mode disabled --out run"
    python("site/bin/sbr", "train", *quick.split())
    assert "max_epochs: 30" in Path("run/config.yaml").read_text()  # so the recipes were shipped
    assert json.loads(Path("run/results.json").read_text())["test"]["examples"] > 0


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_passes_users_text_on_as_text(monkeypatch):
    shutil.copy(ROOT / "Makefile", ".")
    Path(".venv/bin").mkdir(parents=True)
    for name in ("pyproject.toml", "constraints.txt", ".venv/.ready"):
        Path(name).touch()
    Path(".venv/bin/sbr").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    Path(".venv/bin/sbr").chmod(0o755)
    monkeypatch.setenv("MODEL", "meant for something else")
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    folder = "my shop's $HOME, `clicks` (new)"
    command = ["make", "--silent", "train", f"DATA={folder}", "DEVICES=2", "ARGS=--seed 1"]
    words = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert words == ["train", f"--data={folder}", "--trainer.devices=2", "--seed", "1"]
