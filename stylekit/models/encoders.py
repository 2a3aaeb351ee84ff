"""The frozen encoders: VGG, and a network distilled from it."""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylekit.errors import StylekitError
from stylekit.io.pretrained import load_pretrained_tensors
from stylekit.models.layers import PretrainedBackbone, ReflectConv2d, load_backbones
from stylekit.ops.convolution import convolve_reflect
from stylekit.ops.image import normalize_imagenet

VGG_WIDTHS = (64, 128, 256, 512, 512)
VGG_BLOCK_DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}


@dataclass(frozen=True)
class Features:
    """An encoder's outputs, named after VGG's layers. A distilled encoder's first two are at half VGG's size."""

    relu1_1: Tensor  # (B, C1, H, W)
    relu2_1: Tensor  # (B, C2, H/2, W/2)
    relu3_1: Tensor  # (B, C3, H/4, W/4)
    relu4_1: Tensor  # (B, C4, H/8, W/8)
    relu5_1: Tensor | None = None  # (B, C5, H/16, W/16), from an encoder of depth 5

    def list_levels(self, depth: int = 5) -> list[Tensor]:
        levels = (self.relu1_1, self.relu2_1, self.relu3_1, self.relu4_1, self.relu5_1)
        return [level for level in levels[:depth] if level is not None]


class VggEncoder(PretrainedBackbone):
    """VGG up to relu`depth`_1, with each output channel multiplied by `scales` to unit mean energy.

    Only `scales` is saved. `load_pretrained_weights` folds it into the weights, so call that after changing it.
    """

    scales: Tensor

    def __init__(self, backbone: str, depth: int) -> None:
        super().__init__()
        if backbone not in VGG_BLOCK_DEPTHS:
            raise StylekitError(f"`backbone` must be one of {', '.join(VGG_BLOCK_DEPTHS)}; got {backbone!r}.")
        self.backbone, self.widths = backbone, VGG_WIDTHS[:depth]
        self.block_depths = (*VGG_BLOCK_DEPTHS[backbone][: depth - 1], 1)
        self.register_buffer("scales", torch.ones(sum(VGG_WIDTHS)))
        self._layers = [(block, layer) for block, count in enumerate(self.block_depths) for layer in range(count)]
        widths = pairwise([3, *(VGG_WIDTHS[block] for block, _ in self._layers)])
        for (block, layer), (input_width, output_width) in zip(self._layers, widths, strict=True):
            weight = nn.init.kaiming_uniform_(torch.empty(output_width, input_width, 3, 3))
            self._set_layer(block, layer, weight, torch.zeros(output_width))

    def load_pretrained_weights(self) -> None:
        # torchvision numbers its layers in sequence: two for each convolution with its ReLU, one for each pooling.
        prefixes = [f"features.{2 * index + block}." for index, (block, _) in enumerate(self._layers)]
        tensors = load_pretrained_tensors(f"timm/{self.backbone}.tv_in1k", tuple(prefixes))
        for prefix, (block, layer) in zip(prefixes, self._layers, strict=True):
            scale = self.scales.split(VGG_WIDTHS)[block]
            weight, bias = tensors[prefix + "weight"].to(scale), tensors[prefix + "bias"].to(scale)
            if layer == 0:
                weight, bias = weight * scale[:, None, None, None], bias * scale
            elif layer == 1:
                weight = weight / scale[:, None, None]
            self._set_layer(block, layer, weight, bias)

    def remove_scales(self, relu4_1: Tensor) -> Tensor:
        """Return `relu4_1` in VGG's own units, in which the channels that encode shapes outweigh the rare ones."""
        return relu4_1 / self.scales.split(VGG_WIDTHS)[3][:, None, None]

    def forward(self, image: Tensor, depth: int = 5) -> Features:
        x, levels = normalize_imagenet(image), []
        for block, layer in self._layers:
            weight, bias = getattr(self, f"weight{block}_{layer}"), getattr(self, f"bias{block}_{layer}")
            x = convolve_reflect(x, weight, bias, max_pool=0 < layer == self.block_depths[block] - 1).relu_()
            if layer == 0:
                levels.append(x)
            if len(levels) == depth:
                break
        return Features(*levels)

    def _set_layer(self, block: int, layer: int, weight: Tensor, bias: Tensor) -> None:
        weight = weight.contiguous(memory_format=torch.channels_last)
        self.register_buffer(f"weight{block}_{layer}", weight, persistent=False)
        self.register_buffer(f"bias{block}_{layer}", bias, persistent=False)


def load_vgg(backbone: str, depth: int, scales: Tensor | None = None) -> VggEncoder:
    vgg = VggEncoder(backbone, depth)
    if scales is not None:
        vgg.scales.copy_(scales)
    return load_backbones(vgg)


class _ResidualUnit(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(ReflectConv2d(width, width), nn.ReLU(True), nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).add_(x)


class DistilledEncoder(nn.Module):
    """Predicts the principal components of VGG's relu3_1 and relu4_1. At depth 5, relu5_1 is relu4_1 pooled."""

    scales: Tensor

    def __init__(self, widths: tuple[int, int, int, int], depth: int = 4) -> None:
        super().__init__()
        first, second, third, fourth = widths
        self.widths = (*widths, fourth)[:depth]
        self.stages = nn.ModuleList(
            [
                nn.Sequential(ReflectConv2d(3, first, downsample=True), nn.ReLU(True)),
                nn.Sequential(ReflectConv2d(first, second, downsample=True), nn.ReLU(True)),
                nn.Sequential(nn.Conv2d(second, third, 1), _ResidualUnit(third), _ResidualUnit(third)),
                nn.Sequential(
                    ReflectConv2d(third, fourth, downsample=True), *(_ResidualUnit(fourth) for _ in range(2))
                ),
            ]
        )
        self.register_buffer("scales", torch.ones(sum(VGG_WIDTHS)))  # those of the teacher, for the training losses

    def remove_scales(self, relu4_1: Tensor) -> Tensor:
        """Principal components have no scale per channel."""
        return relu4_1

    def forward(self, image: Tensor) -> Features:
        x, levels = normalize_imagenet(image), []
        for stage in self.stages:
            levels.append(x := stage(x))
        return Features(*levels, *([F.avg_pool2d(x, 2)] if len(self.widths) == 5 else []))


Encoder = VggEncoder | DistilledEncoder
