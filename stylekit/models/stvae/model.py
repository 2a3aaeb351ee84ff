"""ST-VAE: the IAE with the VAE-based Linear Transformation, VLT (section 3.2). docs/models.md lists the departures."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from stylekit.models.decoder import DecoderFeatures
from stylekit.models.encoders import Features
from stylekit.models.interface import ContentEncoding, StyleTransferConfig, StyleTransferModel
from stylekit.models.linear_transform import LevelPair
from stylekit.models.statistics import compute_summary
from stylekit.models.stvae.affine_variation import AffineVariationModule
from stylekit.models.stvae.target_regression import TargetRegression
from stylekit.models.stvae.variation import Gaussian, StyleStatistics, VariationModule
from stylekit.ops.linalg import disable_autocast


@dataclass(frozen=True)
class StVaeConfig(StyleTransferConfig):
    style_scale: float = 0.75  # 56% of the arithmetic, for almost the same statistics
    latent: int = 256  # the size of the latent; for "affine", of its part for the summary
    variation_type: Literal["nonlinear", "affine"] = "nonlinear"
    predict_targets: bool = False  # whether the targets of `match_colors` and `match_spectrum` also come from z


class StVae(StyleTransferModel[StyleStatistics, Gaussian, Gaussian]):
    """A style's code is its posterior, for any content. Their weighted sum has the mean of the Gaussian mixture."""

    config: StVaeConfig

    def __init__(self, config: StVaeConfig) -> None:
        super().__init__(config)
        shape = len(self.summary_standardizer.mean), config.rank, config.latent
        is_affine = config.variation_type == "affine"
        self.variation = AffineVariationModule(*shape) if is_affine else VariationModule(*shape)
        self.target_regression = TargetRegression(shape[0]) if config.predict_targets else None

    def compute_style_statistics(self, image: Tensor, features: Features) -> StyleStatistics:
        summary = self.summary_standardizer(compute_summary(image, features.list_levels()))
        return StyleStatistics(summary, self.linear_transform.compute_coloring(features))

    def embed_style(self, statistics: StyleStatistics) -> Gaussian:
        """Return Q(z | style)."""
        with disable_autocast(statistics.summary):
            return self.variation.encode(statistics)

    def compute_code(self, content: ContentEncoding, style: Gaussian, guidance: Tensor) -> Gaussian:
        return style

    def transform(self, content: ContentEncoding, code: Gaussian) -> DecoderFeatures:
        """Everything that the result has of the style is decoded from z = `code.mean`."""
        with disable_autocast(code.mean):
            statistics = self.variation.decode(code.mean)
        return self.apply_statistics(content, statistics)

    def apply_statistics(self, content: ContentEncoding, statistics: StyleStatistics) -> DecoderFeatures:
        """Equation 2."""
        widths = list(self.encoder.widths)
        means = self.summary_standardizer.invert(statistics.summary)[:, : sum(widths)].split(widths, 1)
        projections = self.decoder.input3, self.decoder.input4
        quarter, eighth = self.linear_transform(
            content.statistics, statistics.coloring, LevelPair(*means[2:]), projections
        )
        return DecoderFeatures(quarter, eighth, statistics.summary)
