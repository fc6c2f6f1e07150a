import gc
import os
import pickle
import subprocess
import sys
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
import torch

from lightning_sbr.cli import main
from lightning_sbr.data import Demo


def pytest_configure():
    torch.set_num_threads(1)  # the tests run side by side
    gc.freeze()  # spares every later collection the objects of torch
    if (mirror := os.environ.get("SBR_MIRROR")) and "://" not in mirror:
        os.environ["SBR_MIRROR"] = str(Path(mirror).expanduser().resolve())  # tests change folder


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """No test touches the user's cache, W&B account or working directory."""
    for name in list(os.environ):
        if name.startswith("WANDB_"):
            monkeypatch.delenv(name)
    environment = {
        "SBR_CACHE": tmp_path / "cache",
        "NETRC": tmp_path / "netrc",
        "WANDB_CONFIG_DIR": tmp_path / "wandb-config",
        "WANDB_CACHE_DIR": tmp_path / "wandb-cache",
        "WANDB_BASE_URL": "http://127.0.0.1:9",
        "WANDB_ERROR_REPORTING": "false",
        "OMP_NUM_THREADS": 1,
        "COLUMNS": 200,
        "PYTHONPATH": Path(__file__).parent,  # for custom_models
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def demo():
    return Demo(sessions=400, items=60).split


@pytest.fixture
def write_split(tmp_path):
    """Write sessions as a folder of pickles, with the test set expanded longest prefix first."""

    def write(train, test, categories=None, name="split"):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        examples = [
            (clicks[:n], clicks[n]) for clicks in test for n in range(len(clicks) - 1, 0, -1)
        ]
        files = {
            "all_train_seq.txt": train,
            "test.txt": ([prefix for prefix, _ in examples], [target for _, target in examples]),
            **({"category.txt": categories} if categories else {}),
        }
        for file, content in files.items():
            (folder / file).write_bytes(pickle.dumps(content))
        return folder

    return write


@pytest.fixture
def python():
    """Run a new interpreter, and by default require it to succeed."""

    def run(*arguments, check=True):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def quick():
    """Options for a run of about a second."""
    return {
        "data": {"name": "demo", "sessions": 200, "items": 50},
        "trainer.max_epochs": 2,
        "trainer.accelerator": "cpu",
        "wandb.mode": "disabled",
    }


@pytest.fixture
def sbr(capsys):
    """Run the command line in this process: (exit code, standard output, standard error)."""

    def run(*arguments):
        capsys.readouterr()
        try:
            main(list(map(str, arguments)))
            code = 0
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def serve():
    """Start an HTTP server on loopback for a handler class."""
    servers = []

    def start(handler):
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
