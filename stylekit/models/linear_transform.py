"""The linear transformation module of ST-VAE's VLT (section 3.2.1): whitening and coloring with learned corrections."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylekit.models.encoders import Features
from stylekit.ops.image import flatten_spatial, unflatten_spatial
from stylekit.ops.linalg import (
    compute_covariance,
    compute_eigendecomposition,
    compute_matrix_sqrt,
    compute_mean,
    compute_whitening_matrix,
    disable_autocast,
)


@dataclass(frozen=True)
class LevelPair:
    """One tensor for each level that the decoder reads."""

    relu3_1: Tensor
    relu4_1: Tensor

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.relu3_1, self.relu4_1))


@dataclass(frozen=True)
class ContentStatistics:
    centered: LevelPair  # (B, C, h, w): the features minus their spatial mean
    whitening: LevelPair  # (B, rank, rank)


class LevelTransform(nn.Module):
    """Equation 2 at one level: F_d = restore(T1 T2 compress(F_c - mean(F_c))) + mean(F_s)."""

    basis: Tensor

    def __init__(self, width: int, rank: int, ridge: float) -> None:
        super().__init__()
        self.ridge = ridge
        self.register_buffer("basis", torch.eye(rank, width))
        self.compress = nn.Parameter(torch.eye(rank, width))
        self.restore = nn.Parameter(torch.eye(width, rank))
        self.content_layer = nn.Parameter(torch.eye(rank))

    @torch.no_grad()
    def fit(self, covariance: Tensor) -> None:
        """Initialize to whitening and coloring on the leading eigenvectors of `covariance`, (C, C)."""
        components = compute_eigendecomposition(covariance)[1].T[: len(self.basis)]
        self.basis[: len(components)] = components
        self.compress.copy_(self.basis)
        self.restore.copy_(self.basis.T)

    def compute_coloring(self, style: Tensor) -> Tensor:
        return compute_matrix_sqrt(self._compute_compressed_covariance(style))

    def compute_whitening(self, content: Tensor) -> Tensor:
        return compute_whitening_matrix(self._compute_compressed_covariance(content), self.ridge, 0.01)

    def forward(
        self, centered: Tensor, whitening: Tensor, coloring: Tensor, mean: Tensor, projection: nn.Conv2d | None
    ) -> Tensor:
        """`projection` is a 1x1 convolution of the result. It is folded into the matrix, which saves a pass."""
        restore: Tensor = self.restore
        if projection:
            weight = projection.weight.flatten(1)
            restore, mean = weight @ restore, F.linear(mean, weight, projection.bias)
        matrix = restore @ coloring @ self.content_layer @ whitening @ self.compress
        return unflatten_spatial(torch.baddbmm(mean[:, None], flatten_spatial(centered), matrix.mT), centered)

    def _compute_compressed_covariance(self, features: Tensor) -> Tensor:
        with disable_autocast(features):
            return self.basis @ compute_covariance(flatten_spatial(features)) @ self.basis.T


class LinearTransform(nn.Module):
    """A `LevelTransform` for relu3_1 and one for relu4_1. Only `forward` uses trainable parameters."""

    def __init__(self, widths: Sequence[int], rank: int, ridge: float) -> None:
        super().__init__()
        self.relu3_1, self.relu4_1 = (LevelTransform(width, rank, ridge) for width in widths)

    def fit(self, batches: Iterable[Features]) -> None:
        covariances = [
            [compute_covariance(flatten_spatial(level)).mean(0) for level in (features.relu3_1, features.relu4_1)]
            for features in batches
        ]
        for transform, samples in zip((self.relu3_1, self.relu4_1), zip(*covariances, strict=True), strict=True):
            transform.fit(torch.stack(samples).mean(0))

    def compute_content_statistics(self, features: Features) -> ContentStatistics:
        levels = features.relu3_1, features.relu4_1
        centered = LevelPair(*(level - compute_mean(flatten_spatial(level)).mT[..., None] for level in levels))
        whitening = self.relu3_1.compute_whitening(centered.relu3_1), self.relu4_1.compute_whitening(centered.relu4_1)
        return ContentStatistics(centered, LevelPair(*whitening))

    def compute_coloring(self, features: Features) -> LevelPair:
        return LevelPair(
            self.relu3_1.compute_coloring(features.relu3_1), self.relu4_1.compute_coloring(features.relu4_1)
        )

    def forward(
        self,
        content: ContentStatistics,
        coloring: LevelPair,
        means: LevelPair,
        projections: Sequence[nn.Conv2d | None] = (None, None),
    ) -> LevelPair:
        transforms = self.relu3_1, self.relu4_1
        levels = zip(transforms, content.centered, content.whitening, coloring, means, projections, strict=True)
        return LevelPair(*(transform(*arguments) for transform, *arguments in levels))
