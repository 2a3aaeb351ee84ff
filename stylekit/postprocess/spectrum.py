"""Match a result's power spectrum to the style's, with one short filter.

It corrects the sharpness and the direction of strokes. Colors and structures wider than WINDOW_SIZE are unchanged.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from stylekit.ops.linalg import disable_autocast
from stylekit.postprocess.color import make_opponent_axes, project_colors

WINDOW_SIZE, WINDOW_STRIDE = 16, 19  # an odd stride samples every phase of the decoder's grid
POWER_SHAPE = 3, WINDOW_SIZE, WINDOW_SIZE // 2 + 1
POWER_FLOOR = 2e-5  # about one level of noise
RIDGE = 0.1  # the fraction of the target power that is added to the measured power, which bounds the gain near 3


def measure_power(image: Tensor) -> Tensor:
    """Return (B, *POWER_SHAPE), on the opponent axes. That of a blend is the weighted sum."""
    return _estimate_power(project_colors(image, make_opponent_axes(image)))


def match_spectrum(image: Tensor, target_power: Tensor, amount: Tensor | float = 1.0) -> Tensor:
    axes, window = make_opponent_axes(image), _make_window(image)
    channels = project_colors(image, axes)
    gains = ((1 + RIDGE) * target_power / (_estimate_power(channels) + RIDGE * target_power)).sqrt()
    gains[..., 0, 0].fill_(1)
    kernel = torch.fft.irfft2(amount * (gains - 1)).roll((WINDOW_SIZE // 2, WINDOW_SIZE // 2), (2, 3)) * window
    kernel -= kernel.sum((2, 3), keepdim=True) * window / window.sum()
    return image + project_colors(convolve_symmetric(channels, kernel), axes.T)


def convolve_symmetric(channels: Tensor, kernel: Tensor) -> Tensor:
    """Convolve by FFT. `kernel` is small and symmetric, so its transform is real and takes two small products."""
    radius = WINDOW_SIZE // 2
    padded = F.pad(channels, [radius] * 4, mode="reflect")
    offsets = 2 * math.pi * torch.arange(-radius, radius, device=kernel.device)
    y = torch.fft.fftfreq(padded.shape[2], device=kernel.device)[:, None] * offsets
    x = offsets[:, None] * torch.fft.rfftfreq(padded.shape[3], device=kernel.device)
    with disable_autocast(kernel):
        response = torch.cat([y.cos() @ kernel, y.sin() @ kernel], 3) @ torch.cat([x.cos(), -x.sin()])
    filtered = torch.fft.irfft2(torch.fft.rfft2(padded).mul_(response), padded.shape[2:])
    return filtered[..., radius:-radius, radius:-radius]


def _make_window(like: Tensor) -> Tensor:
    window = torch.hann_window(WINDOW_SIZE, device=like.device)
    return window[:, None] * window


def _estimate_power(channels: Tensor) -> Tensor:
    """Welch's method, with each segment's mean removed."""
    window = _make_window(channels)
    segments = channels.unfold(2, WINDOW_SIZE, WINDOW_STRIDE).unfold(3, WINDOW_SIZE, WINDOW_STRIDE).flatten(2, 3)
    segments = segments * (window / window.norm())
    segments.addcmul_(segments.sum((3, 4), keepdim=True), window / window.sum(), value=-1)
    return torch.view_as_real(torch.fft.rfft2(segments)).square_().mean(2).sum(-1) + POWER_FLOOR
