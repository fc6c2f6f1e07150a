"""The contract, on every built-in model and variant, and on models that break it."""

from pathlib import Path

import pytest
import torch
from torch import nn

from lightning_sbr import Run
from lightning_sbr.contract import CHECKS, Broken, Contract, train_under_ddp
from lightning_sbr.models import MODELS, NeuralModel

VARIANTS = [
    "srmgnn --model.categories false",
    *(f"ssgnn --model.variant {variant}" for variant in ("base", "P", 1, 2, 3)),
    "dsetrec --model.dim 32 --model.positions true",
    "dsetrec --model.dim 32 --model.inner max --model.outer min",
    "gcegnn --model.dim 32 --model.hops 2",
    "dhcn --model.positions false --model.beta 0",
    "narm --model.softmax false",
    "fpmc --model.taste true",
    "gru4rec --loss.name bpr_max --loss.negatives 64 --loss.popularity_power 0.3",
    "srgnn --loss.name sampled_softmax --scoring.cosine 9 --scoring.repeat_bonus true",
    "custom_models.Counting --model.dim 32",
]


def contract_of(words, folder):
    model, *arguments = words.split()
    return Contract(model, Path(folder).resolve(), arguments)


@pytest.mark.parametrize("model", [*MODELS, *VARIANTS])
def test_cases_6_and_9_on_one_process(model):
    contract = contract_of(model, "work")
    for check in CHECKS:
        if check is not Contract.trains_under_ddp:
            check(contract)


def test_every_model_trains_under_ddp():
    contracts = [contract_of(model, str(n)) for n, model in enumerate([*MODELS, *VARIANTS])]
    train_under_ddp(contracts)
    for contract in contracts:
        results = Run(contract.folder / "ddp").results
        assert (results["hardware"]["processes"], results["test"]["examples"]) == (2, 300)


class Faulty(NeuralModel):
    def __init__(self, catalogue, fault: str = ""):
        super().__init__(catalogue, 8)
        self.fault, self.offset = fault, 0
        if fault == "dead":
            self.unused = nn.Linear(2, 2)

    def fit_tables(self, train):
        self.offset = self.fault == "forgetful"

    def encode(self, prefixes):
        vectors = prefixes.last(self.items(prefixes.items)) + self.offset
        if self.fault == "leaky":
            return vectors + vectors.mean(0)
        if self.fault == "fragile":
            return vectors / (prefixes.lengths[:, None] - 1)
        return torch.zeros_like(vectors) if self.fault == "blind" else vectors


@pytest.mark.parametrize(
    ("fault", "check", "message"),
    [
        ("leaky", Contract.ignores_batch_companions, "scores differently"),
        ("fragile", Contract.survives_odd_prefixes, "one click"),
        ("dead", Contract.reaches_every_parameter, "unused.weight"),
        ("blind", Contract.learns, "P@20 is"),
        ("forgetful", Contract.reloads, "buffer"),
    ],
)
def test_each_check_finds_its_fault(fault, check, message):
    with pytest.raises(Broken, match=message):
        check(Contract(Faulty, Path("work"), ["--model.fault", fault]))


def test_case_14_the_command_reports_on_a_users_model(sbr):
    assert (
        "Did you mean --model.fault?" in sbr("check", "test_contract.Faulty", "--model.falt", 1)[2]
    )
    code, report, _ = sbr("check", "test_contract.Faulty", "--model.fault", "dead")
    assert code == 1
    assert "ok    It reloads" in report
    assert "FAIL  One step reaches every parameter" in report
    assert "FAIL  It trains under DDP" in report
