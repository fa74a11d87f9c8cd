"""The processes of one run: setting them up, and letting them take turns."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from accelerate import Accelerator, AutocastKwargs, DistributedDataParallelKwargs
from torch import distributed

from cliptell.cpu import available_cores
from cliptell.errors import CliptellError
from cliptell.models.runtime import choose_device

_LONGEST_TURN = timedelta(days=14)
"""Extracting a large dataset's features takes far longer than a barrier's ten minutes."""


def join_processes(device: str, precision: str) -> Accelerator:
    kind = choose_device(device).type
    if precision == "auto":
        precision = "no"
        if kind == "cuda":
            precision = "bf16" if torch.cuda.is_bf16_supported(False) else "fp16"
    torch.set_num_threads(min(torch.get_num_threads(), available_cores()))
    _keep_freed_memory()
    # A batch of single frames has no differences, and so no gradient for residual attention.
    sharing = DistributedDataParallelKwargs(find_unused_parameters=True)
    # SCST samples without gradients first, and a cast kept from then must not serve the loss.
    casting = AutocastKwargs(cache_enabled=False)
    return Accelerator(
        cpu=kind == "cpu", mixed_precision=precision, kwargs_handlers=[sharing, casting]
    )


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and a step then spends up to a quarter
    of its time faulting the same pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        for setting in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(setting, 2**30)


@contextmanager
def in_turn(accelerator: Accelerator) -> Iterator[None]:
    """Run the block in each machine's first process, then in the rest. A failure ends them all."""
    if accelerator.num_processes == 1:
        yield
        return
    group: Any = distributed.new_group(backend="gloo", timeout=_LONGEST_TURN)

    def meet(own: CliptellError | None = None) -> None:
        failures: list[CliptellError | None] = [None] * accelerator.num_processes
        distributed.all_gather_object(failures, own, group)
        for failure in filter(None, failures):
            raise failure

    if not accelerator.is_local_main_process:
        meet()
    try:
        yield
    except CliptellError as error:
        meet(error)
    meet()
    if accelerator.is_local_main_process:
        meet()
