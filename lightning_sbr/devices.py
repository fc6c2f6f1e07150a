"""Where a run computes: its processes, and a quiet `Trainer` on them."""

import logging
import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from lightning import Fabric, Trainer
from lightning.pytorch.strategies import DDPStrategy

from lightning_sbr.errors import UserError
from lightning_sbr.settings import TrainerSettings

# Lightning's advice about things that are as they are on purpose.
NEEDLESS_WARNINGS = (
    ".*is deprecated, use `isinstance\\(treespec",
    "Total length of `list` across ranks is zero",  # refitting has no validation
    ".*GPU available but not used",
    ".*`srun` command is available",
)


def processes(settings: TrainerSettings) -> Fabric:
    """The run's processes, to `launch` and to talk between. The trainers then join them."""
    accelerator = _accelerator(settings)
    if accelerator == "cuda" and settings.devices > torch.cuda.device_count():
        raise UserError(
            f"--trainer.devices is {settings.devices}, and torch finds {torch.cuda.device_count()} "
            "GPUs. Ask for fewer, or use --trainer.accelerator cpu."
        )
    wanted, started = settings.devices * settings.num_nodes, os.environ.get("WORLD_SIZE")
    if "TORCHELASTIC_RUN_ID" in os.environ and started != str(wanted):
        raise UserError(
            f"torchrun started {started} processes, and the settings ask for {wanted}. Make "
            "--trainer.devices and --trainer.num_nodes match --nproc-per-node and --nnodes."
        )
    if settings.num_nodes > 1 and not {"MASTER_ADDR", "SLURM_NTASKS"} & os.environ.keys():
        raise UserError(
            "Several nodes need a launcher: start the command through torchrun or srun."
        )
    return Fabric(
        accelerator=accelerator,
        devices=settings.devices,
        num_nodes=settings.num_nodes,
        strategy="ddp" if _distributed(settings) else "auto",
    )


def make_trainer(settings: TrainerSettings, **overrides: Any) -> Trainer:
    arguments: dict[str, Any] = {**asdict(settings), "accelerator": _accelerator(settings)}
    if _distributed(settings):
        arguments["strategy"] = DDPStrategy(
            find_unused_parameters=settings.strategy == "ddp_find_unused_parameters_true",
            broadcast_buffers=False,  # fitted tables are large, and never change
        )
    return Trainer(
        **(arguments | overrides),
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
    )


def describe_hardware(settings: TrainerSettings) -> dict[str, Any]:
    on_gpu = _accelerator(settings) == "cuda"
    return {
        "device": torch.cuda.get_device_name() if on_gpu else f"{platform.machine()} CPU",
        "processes": settings.devices * settings.num_nodes,
        "threads": torch.get_num_threads(),
        "system": platform.system(),
    }


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide the banners and tips that Lightning would repeat for every stage."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


def _accelerator(settings: TrainerSettings) -> str:
    # Lightning's own `auto` would pick Apple's MPS, which has neither float64 nor sparse gradients.
    if settings.accelerator == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    return "cpu" if settings.accelerator == "cpu" else "cuda"


def _distributed(settings: TrainerSettings) -> bool:
    return settings.devices * settings.num_nodes > 1 or settings.strategy != "auto"
