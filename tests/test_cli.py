from pathlib import Path

import pytest
import yaml

from lightning_sbr.config import resolve
from lightning_sbr.data import DATA_SETS
from lightning_sbr.models import MODELS
from lightning_sbr.recipes import recipes_of

QUICK = ["--data.sessions", 100, "--trainer.max_epochs", 1, "--wandb.mode", "disabled"]


def test_training_ends_on_a_table_and_keeps_users_text_as_text(sbr):
    out = "[red]=a b"
    code, table, log = sbr("train", "--model", "SR-GNN", "--model.dim=8", "--out", out, *QUICK)
    assert code == 0
    assert all(text in table for text in ("srgnn on demo (generated)", "MRR@20", "hit rate", out))
    assert "select epoch  1" in log
    assert yaml.safe_load(Path(out, "config.yaml").read_text())["model"]["dim"] == 8


def test_a_terminal_gets_bars_with_the_rate_and_the_time_left(sbr, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    log = sbr("train", *QUICK)[2]
    assert all(text in log for text in ("select epoch 1", "validation", "examples/s", "left"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model srmgn", "Did you mean srmgnn?"),
        ("--model nowhere.Model", "Cannot import"),
        ("--model os.path", "is not a model"),
        ("--model lightning_sbr.models.SRGN", "Did you mean SRGNN"),
        ("--model lightning_sbr.models.NeuralModel", "is not a model"),
        ("--data digineica", "Did you mean diginetica?"),
        ("--data .", "no prepared split"),
        ("--recipe best", "Choose from: paper"),
        ("--batchsize 5", "Did you mean --batch_size?"),
        ("--batch 5", "no option --batch."),
        ("--lr 0.1", "Did you mean --optimizer.lr?"),
        ("--model.dims 5", "Did you mean --model.dim?"),
        ("--batch_size many", "batch_size"),
        ("--batch_size", "batch_size"),
        ("--batch_size 0", "--batch_size must be at least 1"),
        ("--batch_size 1 --trainer.devices 2 --trainer.accelerator cpu", "each of the 2 processes"),
        ("--model.dim 0", "--model.dim must be at least 1"),
        ("--model.steps 0", "--model.steps must be at least 1"),
        ("--optimizer.lr nan", "optimizer.lr"),
        ("--ks 20 0", "--ks must be"),
        ("--monitor P@5", "one of P@10"),
        ("--loss.precision half", "precision"),
        ("--trainer.accelerator cuda --trainer.devices 99", "torch finds"),
        ("--trainer.num_nodes 2", "torchrun"),
        ("--config absent.yaml", "absent.yaml"),
        ("--resume absent", "not a run folder"),
        ("srgnn", "srgnn"),
    ],
)
def test_bad_input_gets_a_short_message_and_leaves_nothing(sbr, arguments, message):
    code, _, error = sbr("train", *arguments.split())
    assert code == 2
    assert message in error
    assert len(error.splitlines()) <= 8
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sead: 1", "Did you mean --seed?"),
        ("seed: [", "not valid YAML"),
        ("seed:", "--seed must be given a value"),
        ("test:", "--test must be given a value"),
        ("model: {dim: null}", "--model.dim must be given a value"),
        ("- 1", "must hold settings"),
        ("model: 5", "no model"),
        ("seed: !!python/object/apply:os.mkdir [trap]", "not valid YAML"),
    ],
)
def test_a_bad_config_file(sbr, content, message):
    Path("config.yaml").write_text(content)
    assert message in sbr("train", "--config", "config.yaml")[2]
    assert not Path("trap").exists()


def test_a_folder_in_use_is_left_alone(sbr):
    assert sbr("train", "--out", "run", *QUICK)[0] == 0
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("mine")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for out, message in [
        ("run", "holds a run"),
        ("notes", "not empty"),
        ("notes/mine.txt", "a file"),
    ]:
        assert message in sbr("train", "--out", out, *QUICK)[2]
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_options_beat_the_recipe_which_beats_the_defaults():
    assert resolve({"model": "srgnn"}).trainer.max_epochs == 30
    options = {"model": "srgnn", "trainer": {"max_epochs": 5}, "optimizer.lr": "1e-2"}
    assert resolve(options).trainer.max_epochs == 5
    assert resolve(options).optimizer.lr == 0.01
    assert resolve(options, ["--trainer.max_epochs", "7"]).trainer.max_epochs == 7


@pytest.mark.parametrize("model", MODELS)
def test_every_recipe_parses(model):
    for recipe, variants in recipes_of(model).items():
        assert variants.keys() <= {"default", *DATA_SETS}
        for data in {"demo", *variants} - {"default"}:
            chosen = {"model": model, "data": data, "recipe": recipe}
            first = {"first": "srgnn"} if model == "rerank" else {}  # it has both recipes
            assert resolve(chosen | first).recipe == recipe


def test_help_lists_the_models_own_settings(sbr):
    code, text, _ = sbr("train", "--model", "srgnn", "--help")
    assert code == 0
    assert all(word in text for word in ("--resume", "--model.steps", "Rounds of propagation"))
    assert not any(word in text for word in ("--print_config", "CONFIG", "Annotated"))
    assert all(name in sbr("models")[1] for name in MODELS)


def test_the_command_line_starts_without_torch(python):
    assert (
        python("-c", "import sys, lightning_sbr.cli; print('torch' in sys.modules)").stdout
        == "False\n"
    )


@pytest.mark.parametrize("model", MODELS)
def test_case_13_each_model_has_a_page_that_names_its_source(model):
    page = (Path(__file__).parents[1] / "docs" / "models.md").read_text(encoding="utf-8")
    section = page.split(f"(`{model}`)\n")[1].split("\n## ")[0]
    assert "**Follows**" in section
