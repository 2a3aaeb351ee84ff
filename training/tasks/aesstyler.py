"""AesStyler's training: the shared losses, and those of equation 15."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from stylekit.checkpoints.storage import load_checkpoint
from stylekit.errors import StylekitError
from stylekit.models.aesstyler.codebook import Codebook
from stylekit.models.aesstyler.model import AesStyler
from stylekit.models.aesstyler.usaesa import apply_parameter_free_attention
from stylekit.models.aesthetics.tanet import TANet
from stylekit.models.autoencoder import ImageAutoencoder
from stylekit.models.decoder import DecoderFeatures
from stylekit.models.encoders import Features
from stylekit.models.stvae.model import StVae
from stylekit.ops.image import flatten_spatial
from stylekit.ops.tree import compute_weighted_sum, select_samples
from training.config import Config
from training.losses import aesstyler as losses
from training.losses.pixels import blend_with_partner
from training.task import Losses, TrainingInputs, initialize_model
from training.tasks.style_transfer import Pairs, StyleTransferTask

# The aesthetic loss is weighted by guidance**GUIDANCE_EXPONENT, which teaches the model what that input means.
GUIDANCE_EXPONENT = 1.5
# The fraction of each loss's weight that guidance 1 removes, so that it can depart from the style's tones.
RELAXATIONS = {"palette": 0.5, "gram": 0.3, "subject_gram": 0.3}
GUIDANCE_LAYERS, GUIDANCE_RATE_SCALE = ("f_as", "to_summary"), 2.0


class AesStylerTask(StyleTransferTask):
    loss_names = (
        *StyleTransferTask.loss_names,
        "global_style",
        "local_feature",
        "aesthetic",
        "adversarial",
        "discriminator",
    )
    adversarial_losses: ClassVar = StyleTransferTask.adversarial_losses | {"adversarial": "discriminator"}
    model: AesStyler

    def __init__(self, config: Config, inputs: TrainingInputs) -> None:
        source: nn.Module = load_checkpoint(inputs.resolve_checkpoint("codebook"), Codebook, AesStyler)
        codebook = next(part for part in source.modules() if isinstance(part, Codebook))
        shape = {"entries": codebook.config.entries, "grid": codebook.config.grid}
        model, is_continued = initialize_model(config, inputs, AesStyler, ImageAutoencoder, StVae, **shape)
        super().__init__(config, inputs, model)
        self.tanet = load_checkpoint(inputs.resolve_checkpoint("tanet"), TANet).requires_grad_(False)
        self.discriminator = losses.AestheticDiscriminator()
        if not is_continued and not inputs.resumed_state:
            has_other_encoder = isinstance(source, AesStyler) and not _has_equal_weights(source.encoder, model.encoder)
            if has_other_encoder or codebook.config != model.codebook.config:
                raise StylekitError("The codebook's keys are from another encoder. Run `codebook` with the same --use.")
            model.codebook.load_state_dict(codebook.state_dict())
            model.aesthetic_branch.load_state_dict(self.tanet.aesthetic_branch.state_dict())

    def calibrate(self) -> None:
        if not self.model.summary_standardizer.is_fitted():  # an initial ST-VAE checkpoint is already calibrated
            self.calibrate_transform(self.load_calibration_styles())

    def needs_loss_network(self) -> bool:
        return True

    def compute_blended_code(self, pairs: Pairs) -> tuple[DecoderFeatures, Losses]:
        style = select_samples(self.model.embed_style(pairs.style.encoding.statistics), pairs.style_index)
        content, guidance = select_samples((pairs.content.encoding, pairs.guidance), pairs.content_index)
        codes, weights = pairs.split_by_style(self.model.compute_code(content, style, guidance))
        return compute_weighted_sum(codes, weights), {}

    def compute_model_losses(self, pairs: Pairs, image: Tensor, features: Features | None) -> Losses:
        assert features is not None
        style, result = pairs.style.targets, {}
        if "aesthetic" in self.active_losses:
            result["aesthetic"] = losses.compute_aesthetic_loss(self.tanet.eval(), image)
        if "discriminator" in self.active_losses:
            result["adversarial"], result["discriminator"] = self.discriminator.compute_losses(
                features.relu3_1, style.relu3_1
            )
        if "global_style" in self.active_losses:
            targets = [blend_with_partner(moments, pairs.partner_weight) for moments in style.moments]
            result["global_style"] = losses.compute_global_style_loss(
                losses.stack_moments(features.list_levels()[1:]), targets
            )
        if "local_feature" in self.active_losses:  # in the space of the model's encoder, where its attention is
            levels = (self.model.encoder(image) if self.model.config.slim else features).list_levels()[2:]
            error = losses.compute_local_feature_loss(levels, self._compute_attention_targets(pairs))
            result["local_feature"] = error * (pairs.partner_weight == 0)
        return result

    def get_loss_weight(self, name: str, pairs: Pairs) -> Tensor | float:
        weight, amount = super().get_loss_weight(name, pairs), pairs.guidance**GUIDANCE_EXPONENT
        if name == "aesthetic":
            return weight * amount
        return weight * (1 - RELAXATIONS[name] * amount) if name in RELAXATIONS else weight

    def get_rate_scale(self, parameter_name: str) -> float:
        is_guidance_layer = any(part in parameter_name for part in GUIDANCE_LAYERS)
        return GUIDANCE_RATE_SCALE if is_guidance_layer else super().get_rate_scale(parameter_name)

    @torch.no_grad()
    def _compute_attention_targets(self, pairs: Pairs) -> list[Tensor]:
        content, style = pairs.content.encoding, pairs.style.encoding.statistics
        assert content.attention_queries is not None
        values = [flatten_spatial(level) for level in style.levels]
        normalized = self.model.normalize_content(content, style.coloring, values)
        targets = map(apply_parameter_free_attention, content.attention_queries, normalized, style.stacks, values)
        return list(map(flatten_spatial, targets))


def _has_equal_weights(first: nn.Module, second: nn.Module) -> bool:
    """A VGG encoder has no parameters, and any two of one backbone compute the same keys."""
    return all(map(torch.equal, first.parameters(), second.parameters()))
