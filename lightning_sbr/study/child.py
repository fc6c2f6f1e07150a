"""A run in a process of its own, so that it may crash, or start processes, without harm."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from lightning_sbr.config import as_yaml
from lightning_sbr.folder import RunFolder
from lightning_sbr.models import code_fingerprint
from lightning_sbr.settings import Settings

POLL_SECONDS = 0.2
EDITED = "its model was edited meanwhile. Give the command again"


class Child:
    """Starts the run in `folder`, or resumes it. Its output goes to a log beside the folder."""

    def __init__(self, settings: Settings, folder: Path, environment: Mapping[str, str]) -> None:
        self.run, self.log = RunFolder(folder), folder.with_name(f"{folder.name}.log")
        self.code = code_fingerprint(settings)  # which the process loads seconds later
        self.config = folder.with_name(f"{folder.name}.yaml")
        self.config.write_text(as_yaml(settings), encoding="utf-8")
        words = [f"--config={self.config}", f"--out={folder}"]
        if self.run.config_file.exists():
            placed = ("accelerator", "devices", "num_nodes", "strategy")
            words = [f"--trainer.{name}={getattr(settings.trainer, name)}" for name in placed]
            words += [f"--resume={folder}", f"--wandb.mode={settings.wandb.mode}"]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "lightning_sbr", "train", *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=os.environ | dict(environment),
            )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self) -> str | None:
        """End it if it still runs, and say what went wrong if it has not finished."""
        self.process.terminate()
        status = self.process.wait()
        self.config.unlink(missing_ok=True)
        if self.run.finished:
            if (code := self.run.results.get("code", self.code)) == self.code:
                return None
            self.run.folder.rename(f"{self.run.folder}-{code}")  # its row is another version's
            return EDITED
        lines = self.log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        if status < 0 or not lines:
            return f"it was ended by signal {-status}, perhaps for lack of memory"
        errors = [line for line in lines if line.startswith("sbr: error: ")]
        return (errors or lines)[-1].removeprefix("sbr: error: ")[:300]
