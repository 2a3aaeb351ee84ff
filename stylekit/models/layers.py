"""Layers that several networks share."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from stylekit.models.statistics import compute_moments
from stylekit.ops.convolution import convolve_reflect, pad_reflect

Module = TypeVar("Module", bound=nn.Module)
MIN_STD = 0.1  # keeps the noise of an almost uniform image from being amplified to full contrast
MODULATION_INPUT_SCALE = 0.2


def zero_parameters(module: Module) -> Module:
    for parameter in module.parameters():
        nn.init.zeros_(parameter)
    return module


class PretrainedBackbone(nn.Module):
    """A frozen network whose weights come from the Hub and are never saved. It is constructed with random weights."""

    def load_pretrained_weights(self) -> None:
        raise NotImplementedError


def load_backbones(module: Module) -> Module:
    """Load the weights of every `PretrainedBackbone` in `module`, downloading them on first use."""
    for child in module.modules():
        if isinstance(child, PretrainedBackbone):
            child.load_pretrained_weights()
    return module


class ReflectConv2d(nn.Conv2d):
    """A 3x3 convolution with reflection padding, or a 4x4 one with stride 2."""

    def __init__(self, input_width: int, output_width: int, *, downsample: bool = False) -> None:
        super().__init__(input_width, output_width, 4 if downsample else 3, 2 if downsample else 1)

    def forward(self, x: Tensor) -> Tensor:
        assert self.bias is not None
        return convolve_reflect(x, self.weight, self.bias) if self.stride == (1, 1) else super().forward(pad_reflect(x))


class ResidualBlock(nn.Module):
    """Residual block whose hidden channels are scaled and shifted by the condition (FiLM)."""

    def __init__(self, width: int, hidden_width: int, condition_width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = ReflectConv2d(width, hidden_width), ReflectConv2d(hidden_width, width)
        self.modulation = nn.Linear(condition_width, 2 * hidden_width)
        nn.init.zeros_(self.modulation.weight)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.modulation(condition)[..., None, None].chunk(2, 1)
        return self.conv2(torch.addcmul(shift, self.conv1(x), 1 + scale).relu_()).add_(x)


class NormalizedResidualBlock(nn.Module):
    """Residual block with instance normalization and tanh-bounded FiLM, which prevents dead ReLUs at small batches.

    It is initialized to the identity.
    """

    def __init__(self, width: int, hidden_width: int, condition_width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = ReflectConv2d(width, hidden_width), zero_parameters(ReflectConv2d(hidden_width, width))
        self.modulation = zero_parameters(nn.Linear(condition_width + 2 * hidden_width, 2 * hidden_width))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        hidden = self.conv1(x)
        mean, std = compute_moments(hidden)
        std = std + MIN_STD
        # The modulation reads the image's statistics beside the style's, so it can correct their difference.
        inputs = MODULATION_INPUT_SCALE * torch.cat([condition, mean.asinh(), std.log()], 1)
        scale, shift = self.modulation(inputs).tanh().chunk(2, 1)
        gain = 1.5 + scale
        gain, offset = (v.to(hidden)[..., None, None] for v in (gain / std, gain * (shift - mean / std)))
        return self.conv2(torch.addcmul(offset, hidden, gain).relu_()).add_(x)


class Standardizer(nn.Module):
    """Standardizes each element by statistics that are measured once, before training."""

    mean: Tensor
    std: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))

    def fit(self, samples: Tensor) -> None:
        std, self.mean = torch.std_mean(samples, 0, correction=0)
        self.std = std.clamp_min(0.1 * std.median()).clamp_min(1e-3)

    def is_fitted(self) -> bool:
        return bool((self.std != 1).any())

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std

    def invert(self, x: Tensor) -> Tensor:
        return x * self.std + self.mean
