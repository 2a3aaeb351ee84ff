"""The scorers' networks from timm."""

from collections.abc import Callable
from typing import Any, Self

import timm
import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from stylekit.io.pretrained import load_pretrained_tensors
from stylekit.models.layers import PretrainedBackbone
from stylekit.ops.image import normalize_imagenet

INPUT_SIZE = 224


class AestheticBranch(nn.Module):
    """TANet's MobileNetV2. It is fine-tuned on ratings, so checkpoints hold its weights."""

    name = "mobilenetv2_100.ra_in1k"
    widths = (32, 64, 96, 160, 320)
    pooled_size = 1280

    def __init__(self) -> None:
        super().__init__()
        self.network: Any = timm.create_model(self.name, num_classes=0).eval()

    @classmethod
    def load_imagenet_state(cls) -> dict[str, Tensor]:
        tensors = load_pretrained_tensors(f"timm/{cls.name}")
        return {f"network.{name}": tensor for name, tensor in tensors.items() if not name.startswith("classifier.")}

    def train(self, mode: bool = True) -> Self:
        """Batch normalization keeps its running statistics, so that a score does not depend on the batch."""
        return super().train(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return F_a, the last five stages: AesStyler's InvertedResidual-57, 93, 120, 147 and 156."""
        x, maps = self.network.bn1(self.network.conv_stem(normalize_imagenet(image))), []
        for stage in self.network.blocks:
            maps.append(x := stage(x))
        return maps[2:]

    def pool_features(self, last_map: Tensor) -> Tensor:
        return self.network.bn2(self.network.conv_head(last_map)).mean((2, 3))


class TimmBackbone(PretrainedBackbone):
    """Holds `network` outside the module tree, so that it is not saved, trained or switched to training mode."""

    network: Any

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        vars(self)["network"] = network.eval().requires_grad_(False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.network._apply(fn)  # makes `to` move it
        return self


class ResNet(TimmBackbone):
    name = "resnet18.a1_in1k"
    output_size = 512

    def __init__(self) -> None:
        super().__init__(timm.create_model(self.name))

    def load_pretrained_weights(self) -> None:
        self.network.load_state_dict(load_pretrained_tensors(f"timm/{self.name}"))

    def forward(self, image: Tensor) -> Tensor:
        return self.network.forward_features(normalize_imagenet(image)).mean((2, 3))


class Dino(TimmBackbone):
    """DINOv2-small, for images of INPUT_SIZE x INPUT_SIZE."""

    block_indices = (2, 5, 8, 11)
    output_size = 2 * 384 * len(block_indices)

    def __init__(self) -> None:
        super().__init__(timm.create_model("vit_small_patch14_dinov2", img_size=INPUT_SIZE, weight_init="skip"))

    def load_pretrained_weights(self) -> None:
        self.network.load_state_dict(_convert_dino_names(load_pretrained_tensors("facebook/dinov2-small")))

    def forward(self, image: Tensor) -> Tensor:
        """Return the mean patch token and the class token after each of `block_indices`."""
        levels = self.network.forward_intermediates(
            normalize_imagenet(image), list(self.block_indices), True, True, output_fmt="NLC", intermediates_only=True
        )
        return torch.cat([tokens.float().mean(1) for level in levels for tokens in level], 1)


def _convert_dino_names(source: dict[str, Tensor]) -> dict[str, Tensor]:
    """From the layout of Transformers to timm's."""
    tensors = {
        "cls_token": source["embeddings.cls_token"],
        "pos_embed": resample_abs_pos_embed(source["embeddings.position_embeddings"], [INPUT_SIZE // 14] * 2),
    }
    for kind in ("weight", "bias"):
        tensors[f"patch_embed.proj.{kind}"] = source[f"embeddings.patch_embeddings.projection.{kind}"]
        tensors[f"norm.{kind}"] = source[f"layernorm.{kind}"]
        for index in range(12):
            block, layer = f"blocks.{index}.", f"encoder.layer.{index}."
            parts = [source[f"{layer}attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
            tensors[f"{block}attn.qkv.{kind}"] = torch.cat(parts)
            tensors[f"{block}attn.proj.{kind}"] = source[f"{layer}attention.output.dense.{kind}"]
            for name in ("norm1", "norm2", "mlp.fc1", "mlp.fc2"):
                tensors[f"{block}{name}.{kind}"] = source[f"{layer}{name}.{kind}"]
            tensors |= {f"{block}ls{x}.gamma": source[f"{layer}layer_scale{x}.lambda1"] for x in (1, 2)}
    return tensors
