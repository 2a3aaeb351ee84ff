"""What the tasks of the style transfer models share: the pools of encoded crops, one step, and validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.utils import make_grid

from stylekit.checkpoints.storage import load_checkpoint
from stylekit.errors import StylekitError
from stylekit.models.decoder import NOISE_CHANNELS, Controls
from stylekit.models.encoders import Features, load_vgg
from stylekit.models.interface import DEFAULT_ABSTRACTION, AnyModel, ContentEncoding, StyleEncoding
from stylekit.models.statistics import compute_summary
from stylekit.ops.image import CELL_SIZE, FrequencyBands, compute_gram
from stylekit.ops.linalg import disable_autocast
from stylekit.ops.tree import select_samples
from stylekit.patches.blending import blend_composites, compute_selection_logits, compute_selection_masks
from stylekit.patches.compositing import composite_patches
from stylekit.patches.faces import attenuate_patches_on_faces
from stylekit.patches.matching import match_patches
from stylekit.segmentation.faces import CONTENT_INPUT_SIDE, FaceSegmenter
from stylekit.sizes import WORKING_SIDE
from training.config import Config
from training.data.crops import CropSampler
from training.data.directories import Batch
from training.data.pool import SamplePool
from training.losses import objective
from training.losses.aesstyler import stack_moments
from training.losses.discriminator import ProjectionDiscriminator
from training.losses.features import compute_subject_mask
from training.losses.objective import ContentTargets, StyleTargets, Targets
from training.losses.pixels import clamp_with_inward_gradient
from training.task import Losses, Metrics, TrainingInputs, TrainingTask

VALIDATION_PAIR_COUNT, VALIDATION_SIDE = 6, 256
VALIDATION_LOSS_NAMES = ("gram", "energy", "content", "ssim")
PARTIAL_PATCH_RATIO = 0.4  # samples with a patch strength between 0 and 1, per sample without patches
# Patch strength 0 removes this fraction of these weights. At full weight, the decoder learns no strokes of its own.
STRUCTURE_LOSS_NAMES, PATCHLESS_RELAXATION = ("content", "detail", "coarse_ssim"), 0.7


@dataclass(frozen=True)
class ContentSamples:
    encoding: ContentEncoding
    targets: ContentTargets


@dataclass(frozen=True)
class StyleSamples:
    encoding: StyleEncoding[Any]
    targets: StyleTargets


@dataclass(frozen=True)
class Pairs:
    """The inputs of one step. The first samples are blends, each with the style of the sample before it."""

    content: ContentSamples
    style: StyleSamples
    controls: Controls
    guidance: Tensor  # (B,)
    partner_weight: Tensor  # (B,), 0 except for the blends
    # Matching runs on B + (number of blends) pairs: each sample with its own style, then each blend with its partner.
    content_index: Tensor
    style_index: Tensor
    partner_pair_index: Tensor  # (B,): each sample's pair with its partner, or with its own style if it is no blend

    def split_by_style(self, per_pair: Any) -> tuple[list[Any], Tensor]:
        """Return a record over the pairs as one over the samples for each of the two styles, and (2, B) weights."""
        records = [select_samples(per_pair, x) for x in (slice(len(self.guidance)), self.partner_pair_index)]
        return records, torch.stack([1 - self.partner_weight, self.partner_weight])


class StyleTransferTask(TrainingTask):
    """A step stylizes `batch` pairs, drawn from the last `pool` batches of `fresh` photos and styles."""

    loss_names: ClassVar[tuple[str, ...]] = (
        *objective.FEATURE_LOSS_NAMES,
        *objective.PIXEL_LOSS_NAMES,
        *objective.COLOR_LOSS_NAMES,
        "content_hinge",
    )
    adversarial_losses: ClassVar[dict[str, str]] = {"style_adversarial": "style_discriminator"}
    model: AnyModel

    def __init__(self, config: Config, inputs: TrainingInputs, model: AnyModel) -> None:
        super().__init__(config, inputs)
        self.model = model
        model.encoder.requires_grad_(False)
        for layer in model.decoder.modules():  # the linear layers carry the style, and are always trained
            if isinstance(layer, nn.Conv2d):
                layer.requires_grad_(config.train_decoder)
        self.loss_network = load_vgg(model.config.backbone, 5, model.encoder.scales)
        self.face_segmenter = load_checkpoint(inputs.resolve_checkpoint("faces"), FaceSegmenter).requires_grad_(False)
        levels = config.discriminator_levels if "style_discriminator" in self.active_losses else ()
        self.style_discriminator = nn.ModuleDict({level: ProjectionDiscriminator(level) for level in levels})
        self.content_pool: SamplePool[ContentSamples] = SamplePool(config.get_pool_capacity())
        self.style_pool: SamplePool[StyleSamples] = SamplePool(config.get_pool_capacity())
        hinge_inputs = ("content", "coarse_ssim") if "content_hinge" in self.active_losses else ()
        self.computed_losses = (*self.active_losses, *hinge_inputs)
        self._decode = self._compile(model.decode)
        self._compute_feature_losses = self._compile(objective.compute_feature_losses)
        self._compute_pixel_losses = self._compile(objective.compute_pixel_losses)

    @classmethod
    def check_config(cls, config: Config) -> None:
        active = config.list_active_losses()
        for generator_loss, discriminator_loss in cls.adversarial_losses.items():
            if generator_loss in active and discriminator_loss not in active:
                raise StylekitError(f"`losses.{generator_loss}` needs a positive `losses.{discriminator_loss}`.")
        if not config.discriminator_levels:
            raise StylekitError("`discriminator_levels` must not be empty.")

    def compute_blended_code(self, pairs: Pairs) -> tuple[Any, Losses]:
        """Return each sample's code, and the model's losses that do not depend on the image."""
        raise NotImplementedError

    def compute_model_losses(self, pairs: Pairs, image: Tensor, features: Features | None) -> Losses:
        """Return the model's own losses on `image`. `features` is None if no active loss needs the loss network."""
        raise NotImplementedError

    def needs_loss_network(self) -> bool:
        return any(name in self.computed_losses for name in objective.FEATURE_LOSS_NAMES)

    def make_sampler(self, validation: bool) -> CropSampler:
        files = self.inputs.photos.get_files(validation), self.inputs.styles.get_files(validation)
        if validation:
            return CropSampler(*files, replace(self.config, crop=VALIDATION_SIDE), VALIDATION_PAIR_COUNT)
        return CropSampler(*files, self.config, self.config.fresh)

    def load_calibration_styles(self) -> list[Tensor]:
        batch_count = -(-self.config.calibration // self.config.fresh)
        return [batch["style"] for batch in self.iterate_fixed_batches(batch_count, validation=False)]

    def calibrate_transform(self, batches: list[Tensor]) -> None:
        """Initialize the model to whitening and coloring, from `batches` of styles."""
        model = self.model
        model.linear_transform.fit(model.encoder(images) for images in batches[: -(-len(batches) // 4)])
        summaries = [compute_summary(x, model.encoder(model.resize_style(x)).list_levels(4)) for x in batches]
        model.summary_standardizer.fit(torch.cat(summaries))

    def receive_batch(self, index: int, batch: Batch) -> None:
        self.content_pool.add_batch(index, self._encode_contents(batch["photo"]))
        self.style_pool.add_batch(index, self._encode_styles(batch["style"]))

    def forward(self, batch: Batch) -> Losses:
        pairs = self._sample_pairs()
        code, losses = self.compute_blended_code(pairs)
        content, controls, composite = pairs.content.encoding, pairs.controls, self._composite_patches(pairs)
        image = self._decode(content, self.model.transform(content, code), composite, controls)
        patch_detail = (
            composite.detail * controls.patch_strength[:, None, None, None] if composite else 0 * image.detach()
        )
        targets = Targets(
            pairs.content.targets,
            pairs.style.targets,
            pairs.partner_weight,
            controls.abstraction,
            content.luminance_detail,
            patch_detail,
        )
        names, clamped, features = self.computed_losses, clamp_with_inward_gradient(image), None
        if self.needs_loss_network():
            arguments = names, self.loss_network, self.style_discriminator, clamped, targets
            feature_losses, features = self._compute_feature_losses(*arguments)
            losses |= feature_losses
        with disable_autocast(image):
            losses |= self._compute_pixel_losses([x for x in names if x in objective.PIXEL_LOSS_NAMES], image, targets)
            losses |= objective.compute_pixel_losses(set(names) & set(objective.COLOR_LOSS_NAMES), image, targets)
        if "content_hinge" in names:
            hinge_inputs = losses["content"], losses["coarse_ssim"], controls.abstraction
            losses["content_hinge"] = objective.compute_content_hinge_loss(*hinge_inputs)
        losses |= self.compute_model_losses(pairs, clamped, features)
        total = torch.stack([losses[name] * self.get_loss_weight(name, pairs) for name in self.active_losses]).sum(0)
        return {name: loss.float().mean() for name, loss in (losses | {"total": total}).items()}

    def get_loss_weight(self, name: str, pairs: Pairs) -> Tensor | float:
        knots, controls = self.config.losses[name], pairs.controls
        weight = objective.interpolate_weights(knots, controls.abstraction) if isinstance(knots, tuple) else knots
        if name in STRUCTURE_LOSS_NAMES:
            return weight * (1 - PATCHLESS_RELAXATION * (1 - controls.patch_strength))
        return weight

    def get_rate_scale(self, parameter_name: str) -> float:
        return 3.0 if "control_encoder" in parameter_name else 1.0

    def validate(self) -> tuple[Metrics, Tensor]:
        (batch,) = self.iterate_fixed_batches(1, validation=True)
        content, style = self._encode_contents(batch["photo"]), self._encode_styles(batch["style"])
        image, zeros = self.model(batch["photo"], batch["style"]), batch["photo"].new_zeros(VALIDATION_PAIR_COUNT)
        targets = Targets(content.targets, style.targets, zeros, zeros + DEFAULT_ABSTRACTION, image[:, :1], image)
        names, discriminators = VALIDATION_LOSS_NAMES, self.style_discriminator
        losses, _ = objective.compute_feature_losses(names, self.loss_network, discriminators, image, targets)
        with disable_autocast(image):
            losses |= objective.compute_pixel_losses(names, image, targets)
        rows = batch["photo"], F.interpolate(batch["style"], VALIDATION_SIDE), image
        return {f"{x}_loss": float(losses[x].mean()) for x in names}, make_grid(torch.cat(rows), VALIDATION_PAIR_COUNT)

    def _compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compiling takes minutes, which only a GPU regains."""
        return (
            torch.compile(function, dynamic=False) if self.config.compile and self.device.type == "cuda" else function
        )

    def _encode_contents(self, images: Tensor) -> ContentSamples:
        side = CELL_SIZE * max(4, round(images.shape[2] * CONTENT_INPUT_SIDE / WORKING_SIDE / CELL_SIZE))
        small = F.interpolate(images, (side, side), mode="bilinear", antialias=True)
        face_mask = self.face_segmenter.predict_mask(small, (images.shape[2] // CELL_SIZE,) * 2)
        subject_mask = compute_subject_mask(images) * (face_mask < 0.5)
        targets = ContentTargets(images, self.loss_network(images, 4).relu4_1, face_mask, subject_mask)
        return ContentSamples(self.model.encode_content(images), targets)

    def _encode_styles(self, images: Tensor) -> StyleSamples:
        features = self.loss_network(images)
        grams, moments = [compute_gram(x) for x in features.list_levels()], stack_moments(features.list_levels()[1:])
        targets = StyleTargets(images, grams, moments, features.relu2_1, features.relu3_1, features.relu4_1)
        return StyleSamples(self.model.encode_style(images), targets)

    def _sample_pairs(self) -> Pairs:
        """Each control is exactly 0 or 1 in part of the samples, since users choose the ends of sliders most."""
        config, count = self.config, self.config.batch
        content, style = self.content_pool.draw_samples(count), self.style_pool.draw_samples(count)
        blend_count = min(count, int(count * config.blend_fraction + float(torch.rand(()))))
        index, uniform = torch.arange(count, device=self.device), torch.rand(4, count, device=self.device)
        face_mask = content.targets.face_mask
        controls = Controls(
            abstraction=(1.3 * uniform[0] - 0.15).clamp(0, 1),
            patch_strength=((uniform[1] / max(config.patch_dropout, 1e-9) - 1) / PARTIAL_PATCH_RATIO).clamp(0, 1),
            face_mask=face_mask,
            noise=torch.randn(count, NOISE_CHANNELS, *(2 * side for side in face_mask.shape[2:]), device=self.device),
        )
        return Pairs(
            content,
            style,
            controls,
            guidance=(1.6 * uniform[2] - 0.25).clamp(0, 1),
            partner_weight=(0.15 + 0.7 * uniform[3]) * (index < blend_count),
            content_index=torch.cat([index, index[:blend_count]]),
            style_index=torch.cat([index, index.roll(1)[:blend_count]]),
            partner_pair_index=torch.where(index < blend_count, index + count, index),
        )

    @torch.no_grad()
    def _composite_patches(self, pairs: Pairs) -> FrequencyBands | None:
        queries, content = pairs.content.encoding.descriptors, pairs.content.targets
        if queries is None or pairs.style.encoding.patch_source is None:
            return None
        source = select_samples(pairs.style.encoding.patch_source, pairs.style_index)
        seed, index = int(torch.randint(2**31, ())), pairs.content_index
        indices = match_patches(queries[index], source.descriptors, source.exclusion_mask, seed)
        colors = F.avg_pool2d(content.image, CELL_SIZE)[index]
        composite = attenuate_patches_on_faces(
            composite_patches(indices, source.bands), content.face_mask[index], colors
        )
        composites, weights = pairs.split_by_style(composite)
        logits, _ = pairs.split_by_style(compute_selection_logits(composite.detail))
        return blend_composites(composites, compute_selection_masks(logits, weights), weights)
