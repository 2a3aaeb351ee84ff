"""What a pipeline runs on: a device, a precision, a cache and a scheduler. Several pipelines may share one runtime."""

import functools
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import torch
from cachetools import LRUCache
from torch import nn

from stylekit.cache import Cache
from stylekit.checkpoints.storage import CONFIG_NAME, WEIGHTS_NAME, CheckpointName, load_checkpoint, locate_checkpoint
from stylekit.cuda_graphs import GraphCache
from stylekit.devices import DeviceName, DtypeName, retain_freed_memory, select_device, select_dtype
from stylekit.errors import StylekitError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Item = TypeVar("Item")
Model = TypeVar("Model", bound=nn.Module)
CACHE_BYTES, MAX_LOADED_MODELS = 400_000_000, 16
CUDA_BATCH_SIZE = 4  # each size up to this has its own graphs
MAX_BATCH_PIXELS = 50_000_000  # a batch ends once its images have this many, which bounds the host's memory


class Scheduler(Protocol):
    def run(self, function: Callable[[], Result]) -> Result:
        """Call `function` while no other is running. It must be reentrant."""


class LockScheduler:
    """Runs each function in the caller's thread."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def run(self, function: Callable[[], Result]) -> Result:
        with self._lock:
            return function()


_MPS_SCHEDULER = LockScheduler()  # MPS is not thread-safe, so all of its runtimes share one


class Runtime:
    def __init__(self, device: DeviceName = None, dtype: DtypeName = None, scheduler: Scheduler | None = None) -> None:
        self.device = select_device(device)
        self.dtype = select_dtype(self.device, dtype)
        self.scheduler = scheduler or (_MPS_SCHEDULER if self.device.type == "mps" else LockScheduler())
        self.cache = Cache(CACHE_BYTES)
        self._graphs = GraphCache(self.device) if self.device.type == "cuda" else None
        self.batch_size = CUDA_BATCH_SIZE if self.device.type == "cuda" else 1
        retain_freed_memory()
        self._models: LRUCache[object, Any] = LRUCache(MAX_LOADED_MODELS)

    def run(
        self, function: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        """Call `function` as one unit of work, without gradients. All tensor computation goes through here."""
        call = torch.no_grad()(lambda: function(*args, **kwargs))
        return self.scheduler.run(lambda: self._retry_out_of_memory(call))

    def run_stage(self, stage: Callable[..., Result], *args: Any) -> Result:
        """Within a unit of work, call a function of modules and tensor records in this runtime's precision."""
        with self.autocast():
            return self._graphs.run_stage(stage, *args) if self._graphs else stage(*args)

    def split_into_batches(self, items: Iterable[Item], count_pixels: Callable[[Item], int]) -> Iterator[list[Item]]:
        """Group consecutive files or frames, for the networks to run on together."""
        batch: list[Item] = []
        for item in items:
            batch.append(item)
            if len(batch) == self.batch_size or sum(map(count_pixels, batch)) >= MAX_BATCH_PIXELS:
                yield batch
                batch = []
        if batch:
            yield batch

    def autocast(self) -> AbstractContextManager[object]:
        if self.dtype == torch.float32:
            return nullcontext()
        return torch.autocast(self.device.type, self.dtype, cache_enabled=False)  # CUDA graphs cannot use its cache

    def _retry_out_of_memory(self, call: Callable[[], Result]) -> Result:
        """Units of work have a bounded size, so what can fill the device is what this runtime keeps."""
        with suppress(torch.OutOfMemoryError):
            return call()
        self.cache.clear()
        self._graphs = None
        try:
            return call()
        except torch.OutOfMemoryError as error:
            raise StylekitError(f"The device '{self.device}' is out of memory. Free some, or use the CPU.") from error

    def load_model(self, name: CheckpointName, expected_class: type[Model]) -> Model:
        """Return the checkpoint on this device. It is loaded once, and again when its files change."""
        directory = locate_checkpoint(name)
        files = directory / WEIGHTS_NAME, directory / CONFIG_NAME
        key = directory, expected_class, *(file.exists() and file.stat().st_mtime_ns for file in files)
        return self.get_or_load(key, lambda: load_checkpoint(directory, expected_class))

    def get_or_load(self, key: Hashable, load: Callable[[], Model]) -> Model:
        """Return the network that `load` returns, on this device. It is kept under `key`."""

        def get_or_load() -> Model:
            if key not in self._models:
                with torch.inference_mode(False):
                    self._models[key] = load().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            return self._models[key]

        return self.run(get_or_load)


class RuntimeUser(Protocol):
    runtime: Runtime


Owner = TypeVar("Owner", bound=RuntimeUser)


def run_serialized(
    method: Callable[Concatenate[Owner, Parameters], Result],
) -> Callable[Concatenate[Owner, Parameters], Result]:
    """Make each call of `method` one unit of work of `self.runtime`."""

    @functools.wraps(method)
    def call(self: Owner, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return self.runtime.run(method, self, *args, **kwargs)

    return call
