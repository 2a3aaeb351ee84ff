"""The second phase of ST-VAE's training: the VLT, with the decoder fine-tuned. A larger model can be the teacher."""

from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from stylekit.checkpoints.registry import build_model
from stylekit.checkpoints.storage import load_checkpoint
from stylekit.models.autoencoder import ImageAutoencoder
from stylekit.models.encoders import Features
from stylekit.models.stvae.model import StVae
from stylekit.models.stvae.variation import Gaussian, VariationModule
from stylekit.ops.linalg import disable_autocast
from stylekit.ops.tree import concatenate_batches
from training.config import Config
from training.losses.pixels import blend_with_partner, compute_ssim_loss
from training.task import Losses, TrainingInputs, initialize_model
from training.tasks.style_transfer import Pairs, StyleTransferTask

TEACHER_SSIM_WEIGHT = 0.15
# The projections have thousands of inputs, so an Adam step of the usual size would move their outputs too far.
RATE_SCALES = {"variation.input_projection": 0.1, "variation.output_projection": 0.1, "log_variance_head": 3.0}


class StVaeTask(StyleTransferTask):
    loss_names = (*StyleTransferTask.loss_names, "kl", "statistics", "teacher")
    model: StVae

    def __init__(self, config: Config, inputs: TrainingInputs) -> None:
        model, _ = initialize_model(config, inputs, StVae, ImageAutoencoder)
        super().__init__(config, inputs, model)
        if "teacher" in self.active_losses:
            settings = inputs.get_resumed_settings("teacher")  # the weights follow, with the rest of the state
            name = inputs.resolve_checkpoint("stvae")
            self.teacher = (build_model(StVae, settings) if settings else load_checkpoint(name, StVae)).requires_grad_(
                False
            )

    def calibrate(self) -> None:
        """A continued model is calibrated already, except for a variation module that replaces an affine one."""
        variation, load_styles = self.model.variation, cache(self.load_calibration_styles)
        if not self.model.summary_standardizer.is_fitted():
            self.calibrate_transform(load_styles())
        if isinstance(variation, VariationModule) and not variation.standardizer.is_fitted():
            statistics = [self.model.encode_style(images).statistics for images in load_styles()]
            with disable_autocast(statistics[0].summary):
                variation.fit(concatenate_batches(statistics))

    def finalize(self) -> None:
        """Training moves the decoded summaries away from the measured ones, so the regression is fitted last."""
        if regression := self.model.target_regression:
            model, batches = self.model, self.load_calibration_styles()
            latents = torch.cat([model.embed_style(model.encode_style(x).statistics).mean for x in batches])
            with disable_autocast(latents):
                regression.fit(model.variation.decode(latents).summary, batches)

    def compute_blended_code(self, pairs: Pairs) -> tuple[Gaussian, Losses]:
        statistics = pairs.style.encoding.statistics
        posterior = self.model.embed_style(statistics)
        z = posterior.sample(torch.randn_like(posterior.mean))
        with disable_autocast(z):
            losses = self.model.variation.compute_losses(statistics, posterior, z)
        return replace(posterior, mean=blend_with_partner(z, pairs.partner_weight)), losses

    def compute_model_losses(self, pairs: Pairs, image: Tensor, features: Features | None) -> Losses:
        """The teacher renders single styles at its default controls, so blends are excluded."""
        if "teacher" not in self.active_losses:
            return {}
        with torch.no_grad():
            target = self.teacher(pairs.content.targets.image, pairs.style.targets.image)
        with disable_autocast(image):
            error = (image - target).abs().mean((1, 2, 3)) + TEACHER_SSIM_WEIGHT * compute_ssim_loss(image, target)
        return {"teacher": error * (pairs.partner_weight == 0)}

    def get_rate_scale(self, parameter_name: str) -> float:
        scales = (scale for part, scale in RATE_SCALES.items() if part in parameter_name)
        return next(scales, super().get_rate_scale(parameter_name))
