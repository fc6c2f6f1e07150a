import gzip
import json
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import polars as pl
import pytest
import wandb
from custom_models import Dropping
from wandb_files import logged

from lightning_sbr import resume, tracking, train
from lightning_sbr.progress import SaveProgress


@pytest.fixture(autouse=True)
def fresh_wandb(quick, monkeypatch):
    quick["wandb.mode"] = "auto"
    monkeypatch.setattr(tracking, "FINISH_SECONDS", 2)
    yield
    wandb.teardown()


class FakeWandb(BaseHTTPRequestHandler):
    """Just enough of W&B's server for a run to start."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        self.server.received.append(body.decode())
        project = {"id": "p", "name": "lightning_sbr", "entity": {"id": "e", "name": "team"}}
        bucket = {
            "id": "b",
            "name": json.loads(body).get("variables", {}).get("name"),
            "project": project,
        }
        answer = {
            "upsertBucket": {"bucket": bucket, "inserted": True},
            "viewer": {"id": "u", "entity": "team"},
        }
        answer["createRunFiles"] = {"runID": "b", "uploadHeaders": [], "files": []}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": answer}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(serve, monkeypatch):
    server = serve(FakeWandb)
    server.received = []
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    return server


@pytest.fixture
def logged_in(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)


def test_without_a_login_everything_is_kept_offline(quick, server):
    run = train("srgnn", **quick)
    kept, curves = logged(run.folder), pl.read_csv(run.curves_file)
    assert server.received == []
    assert len(kept["ids"]) == 1
    assert kept["config"]["model"] == {"name": "srgnn", "dim": 100, "steps": 1}
    assert kept["summary"]["test/P@20"] == run.results["test"]["P@20"]
    for stage, name in [("select", "val/MRR@20"), ("select", "examples_per_s"), ("refit", "loss")]:
        values = [row[f"{stage}/{name}"] for row in kept["history"] if f"{stage}/{name}" in row]
        assert values == pytest.approx(curves.filter(stage=stage)[name].to_list())


def test_case_4_a_resumed_run_continues_its_own_wandb_run(quick, monkeypatch):
    monkeypatch.setenv("INTERRUPT", "SIGINT select 1")
    with pytest.raises(KeyboardInterrupt):
        train(Dropping, **quick, out="run")
    monkeypatch.delenv("INTERRUPT")
    time.sleep(1)  # W&B names its folders by the second
    folder = resume("run").folder
    assert len(logged(folder)["ids"]) == 1
    newest = logged(max(folder.glob("wandb/offline-run-*")))  # enough to upload by itself
    assert [row["select/epoch"] for row in newest["history"] if "select/epoch" in row] == [1, 2]


def test_with_a_login_scores_go_online_and_ids_do_not(quick, server, logged_in):
    train("srgnn", **quick)
    sent = "".join(server.received)
    assert "select/val/MRR@20" in sent
    assert "test/P@20" in sent
    assert "sku-" not in sent


@pytest.mark.parametrize("mode", ["offline", "disabled"])
def test_wandb_mode_is_honoured(quick, server, logged_in, monkeypatch, mode):
    monkeypatch.setenv("WANDB_MODE", mode)
    run = train("srgnn", **quick)
    assert server.received == []
    assert bool(list(run.folder.rglob("*.wandb"))) == (mode == "offline")


def test_with_a_login_and_no_network_it_goes_offline(quick, logged_in, monkeypatch):
    monkeypatch.setattr(tracking, "START_SECONDS", 1)
    run = train("srgnn", **quick)
    (offline,) = Path(run.folder, "wandb").glob("offline-run-*")
    assert logged(offline)["summary"]["test/P@20"] == run.results["test"]["P@20"]


@pytest.mark.parametrize("status", [401, 503])
def test_a_server_that_refuses_costs_only_the_upload(quick, serve, logged_in, monkeypatch, status):
    class Refusing(FakeWandb):
        def do_POST(self):
            self.send_error(status)

    monkeypatch.setenv("WANDB_BASE_URL", serve(Refusing).url)
    monkeypatch.setattr(tracking, "START_SECONDS", 1)
    assert list(train("srgnn", **quick).folder.glob("wandb/offline-run-*/*.wandb"))


def test_losing_the_network_loses_nothing(quick, server, logged_in, monkeypatch):
    def cut_the_line(*_):
        server.shutdown()
        server.server_close()

    monkeypatch.setattr(SaveProgress, "on_train_start", cut_the_line)
    run = train("srgnn", **quick)
    assert server.received
    assert logged(run.folder)["summary"]["test/P@20"] == run.results["test"]["P@20"]


def test_files_stay_in_the_run_folder_after_a_change_of_directory(quick, monkeypatch):
    train("pop", **quick)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert logged(train("spop", **quick).folder)["config"]["model"]["name"] == "spop"
