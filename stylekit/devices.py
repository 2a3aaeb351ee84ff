"""The choice of device and precision, and the host's allocator."""

import ctypes
import os
import platform
import warnings
from functools import cache

import torch

from stylekit.errors import StylekitError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
MIN_MPS_TORCH = "2.11"  # for `grid_sample` with border padding and bicubic interpolation
DEVICE_ERRORS = RuntimeError, AssertionError, ImportError, TypeError, ValueError
# M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD of mallopt(3), in bytes
MALLOC_OPTIONS = {-1: 2**28, -2: 2**26, -3: 2**27}
DeviceName = str | torch.device | None
DtypeName = str | torch.dtype | None


def select_device(name: DeviceName = None) -> torch.device:
    """Return `name`, else STYLEKIT_DEVICE, else the first usable of CUDA, MPS and the CPU."""
    name = os.environ.get("STYLEKIT_DEVICE", "") if name is None else name
    if not isinstance(name, str | torch.device):
        raise StylekitError(f"`device` must be a name such as 'cpu' or 'cuda:1', or a torch.device; got {name!r}.")
    if name == "":
        return _select_default_device()
    try:
        return _check_device(torch.device(name))
    except DEVICE_ERRORS as error:
        raise StylekitError(f"Cannot use the device {name!r}: {_summarize_error(error)}") from error


@cache
def _select_default_device() -> torch.device:
    name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        device = _check_device(torch.device(name))
        if name == "cuda":  # `is_available` is also true for a card that this build of torch or cuDNN has no code for
            pixel = torch.ones(1, 1, 1, 1, device=device)
            torch.conv2d(pixel, pixel).cpu()
        return device
    except DEVICE_ERRORS as error:
        cause = _summarize_error(error)
        warnings.warn(f"Using the CPU, since torch {torch.__version__} cannot use {name}: {cause}", stacklevel=2)
        return torch.device("cpu")


def _check_device(device: torch.device) -> torch.device:
    if device.type == "meta":
        raise ValueError("it holds no data.")
    if device.type != "mps":
        torch.ones(1, device=device)
        return device
    # MPS is not thread-safe, and this runs outside the runtime's scheduler, so it must not allocate.
    if not torch.mps.is_available():
        raise ValueError("this machine or this build of torch has no MPS.")
    if torch.__version__ < MIN_MPS_TORCH:  # compared as versions
        raise ValueError(f"MPS needs torch {MIN_MPS_TORCH} or later.")
    return torch.device("mps")


def _summarize_error(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def select_dtype(device: torch.device, name: DtypeName = None) -> torch.dtype:
    """Return `name`, else STYLEKIT_PRECISION, else the fastest type for convolutions on `device`."""
    source, name = ("STYLEKIT_PRECISION", os.environ.get("STYLEKIT_PRECISION")) if name is None else ("`dtype`", name)
    if name is not None and name != "":
        if str(name).removeprefix("torch.") not in DTYPES:
            raise StylekitError(f"{source} must be one of {', '.join(DTYPES)}; got {name!r}.")
        return DTYPES[str(name).removeprefix("torch.")]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


@cache
def retain_freed_memory() -> None:
    """Make glibc reuse freed feature maps. By default it unmaps them, and every image pays for new page faults."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
