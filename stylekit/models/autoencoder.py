"""The Image AutoEncoder, IAE (ST-VAE section 3.1). Every style transfer model contains its encoder and decoder."""

from dataclasses import dataclass

from torch import Tensor, nn

from stylekit.models.decoder import Decoder, DecoderConfig
from stylekit.models.encoders import DistilledEncoder, Encoder, VggEncoder
from stylekit.models.statistics import get_summary_size


@dataclass(frozen=True)
class AutoencoderConfig(DecoderConfig):
    backbone: str = "vgg16"
    slim: tuple[int, int, int, int] | None = None  # the widths of a `DistilledEncoder` that replaces the backbone


def build_encoder(config: AutoencoderConfig, depth: int = 4) -> Encoder:
    return DistilledEncoder(config.slim, depth) if config.slim else VggEncoder(config.backbone, depth)


def build_decoder(config: AutoencoderConfig, encoder: Encoder) -> Decoder:
    return Decoder(config, encoder.widths[2:4], get_summary_size(encoder.widths[:4]))


class ImageAutoencoder(nn.Module):
    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = build_encoder(config)
        self.decoder = build_decoder(config, self.encoder)

    def decode(self, relu3_1: Tensor, relu4_1: Tensor) -> Tensor:
        summary = relu3_1.new_zeros(len(relu3_1), get_summary_size(self.encoder.widths))
        return self.decoder(self.decoder.project_features(relu3_1, relu4_1, summary))

    def forward(self, image: Tensor) -> Tensor:
        """Reconstruct `image`, whose sides are multiples of 8."""
        features = self.encoder(image)
        return self.decode(features.relu3_1, features.relu4_1)
