"""The process's memory: keeping what every step needs again, and measuring its peak."""

import ctypes
import platform
import sys

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from <malloc.h>; see mallopt(3)


def reuse_freed_memory() -> None:
    """Have glibc keep up to 256 MB of freed memory, in blocks of up to 32 MB.

    Left alone, it may hand the item table's gradient back to the system after each step, and
    faulting those pages in again takes up to a fifth of the step.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 << 20)


def peak_gigabytes() -> float:
    """The most memory that this process has held on the host; 0 on Windows, which cannot say."""
    if sys.platform == "win32":
        return 0.0
    import resource  # noqa: PLC0415

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e9 if sys.platform == "darwin" else peak * 1024 / 1e9


def reset_gpu_peak() -> None:
    """So that a run is not charged for an earlier one in the same process."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()


def peak_gpu_gigabytes() -> float:
    """The most that this process's tensors have held on its GPU since `reset_gpu_peak`."""
    return torch.cuda.max_memory_allocated() / 1e9
