"""Where a run computes: its processes, and a quiet `Trainer` on them."""

import logging
import os
import platform
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from lightning import Callback, Fabric, Trainer
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy

from lightning_sbr.errors import UserError
from lightning_sbr.interrupts import StopOnSigterm
from lightning_sbr.nn.softmax import fastest_dtype
from lightning_sbr.settings import TrainerSettings

# Lightning's advice about things that are as they are on purpose.
NEEDLESS_WARNINGS = (
    ".*is deprecated, use `isinstance\\(treespec",
    "Total length of `list` across ranks is zero",  # refitting has no validation
    ".*`broadcast_buffers` is deprecated",  # torch 2.11 lacks its successor
    ".*GPU available but not used",
    ".*`srun` command is available",
)


@contextmanager
def processes(settings: TrainerSettings) -> Iterator[Fabric]:
    """The run's processes, to `launch` and to talk between. The trainers then join them."""
    gpus = torch.cuda.device_count()
    if on_gpu(settings) and settings.devices > gpus:
        raise UserError(
            f"--trainer.devices is {settings.devices}, and torch finds {gpus} GPUs. Ask for fewer, "
            "or use --trainer.accelerator cpu."
        )
    fabric = Fabric(
        accelerator=_accelerator(settings),
        devices=settings.devices,
        num_nodes=settings.num_nodes,
        strategy="ddp" if _distributed(settings) else "auto",
        plugins=_cluster(settings),
    )
    try:
        yield fabric
    except BaseException:
        for child in getattr(fabric.strategy.launcher, "procs", []):
            child.kill()  # it would wait for this one, and has nothing to save
        raise


def make_trainer(
    settings: TrainerSettings, callbacks: Sequence[Callback] = (), **overrides: Any
) -> Trainer:
    arguments: dict[str, Any] = {**asdict(settings), "accelerator": _accelerator(settings)}
    if _distributed(settings):
        arguments["strategy"] = DDPStrategy(
            find_unused_parameters=settings.strategy == "ddp_find_unused_parameters_true",
            broadcast_buffers=False,  # fitted tables are large, and never change
        )
    return Trainer(
        **(arguments | overrides),
        callbacks=[StopOnSigterm(), *callbacks],
        plugins=_cluster(settings),
        default_root_dir=os.devnull,  # under SLURM it would load any hpc_ckpt_* lying there
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
    )


def on_gpu(settings: TrainerSettings) -> bool:
    return _accelerator(settings) == "cuda"


def describe_hardware(settings: TrainerSettings) -> dict[str, Any]:
    dtype = fastest_dtype(torch.device(_accelerator(settings)))  # what `--loss.precision auto` is
    name = torch.cuda.get_device_name() if on_gpu(settings) else f"{platform.machine()} CPU"
    return {
        "device": name,
        "fastest_products": str(dtype).removeprefix("torch."),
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


def _cluster(settings: TrainerSettings) -> ClusterEnvironment:
    """Who starts the processes: torchrun, srun, or else the first of them."""
    wanted = settings.devices * settings.num_nodes
    # A SLURM job's own shell has its variables too, though it is one process.
    several_tasks = SLURMEnvironment.detect() and int(os.environ["SLURM_NTASKS"]) > 1
    cluster: ClusterEnvironment
    if TorchElasticEnvironment.detect():
        cluster = TorchElasticEnvironment()
    elif several_tasks and (wanted > 1 or "SLURM_STEP_NUM_TASKS" in os.environ):
        if "SLURM_NTASKS_PER_NODE" not in os.environ:
            raise UserError(
                "Give SLURM --ntasks-per-node, equal to --trainer.devices, not --ntasks."
            )
        cluster = SLURMEnvironment(auto_requeue=False)
    elif settings.num_nodes > 1 and "NODE_RANK" not in os.environ:
        raise UserError("Several nodes need a launcher: start the command by torchrun or srun.")
    else:
        return LightningEnvironment()
    try:
        cluster.validate_settings(settings.devices, settings.num_nodes)
        fits = cluster.world_size() == wanted
    except ValueError:
        fits = False
    if not fits:
        raise UserError(
            f"The launcher started {cluster.world_size()} processes, and the settings ask for "
            f"{settings.devices} on each of {settings.num_nodes} node(s). Make --trainer.devices "
            "and --trainer.num_nodes match the launch."
        )
    return cluster


def _accelerator(settings: TrainerSettings) -> str:
    # Lightning's own `auto` would pick Apple's MPS, which has neither float64 nor sparse gradients.
    if settings.accelerator == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    return "cpu" if settings.accelerator == "cpu" else "cuda"


def _distributed(settings: TrainerSettings) -> bool:
    return settings.devices * settings.num_nodes > 1 or settings.strategy != "auto"
