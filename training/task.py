"""The interface between a stage and the trainer."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

import torch
from pydantic import ValidationError
from torch import Tensor, nn
from torch.utils.data import DataLoader

from stylekit.checkpoints.registry import build_model, get_config_class
from stylekit.checkpoints.storage import load_checkpoint
from stylekit.errors import StylekitError
from stylekit.models.decoder import DecoderConfig
from stylekit.models.layers import load_backbones
from training.config import Config
from training.data.directories import Batch, BatchStream, ImageDirectory, Sampler, get_worker_count
from training.data.ratings import Rating, read_ratings
from training.state import State

Model = TypeVar("Model", bound=nn.Module)
Losses = dict[str, Tensor]
Metrics = dict[str, float]
# The model settings that may differ from those of the initial checkpoint.
ADJUSTABLE_SETTINGS = {
    *(setting.name for setting in fields(DecoderConfig)),
    "smooth_detail",
    "predict_targets",
    "match_spectrum",
    "match_colors",
    "variation_type",
    "style_scale",
    "query_stride",
}


@dataclass
class TrainingInputs:
    """The data named on the command line, and the checkpoints that replace shipped ones."""

    paths: dict[str, Path]
    replacements: dict[str, str] = field(default_factory=dict)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    terms: str = ""
    resumed_state: State | None = None  # of the current phase

    def get_path(self, option: str) -> Path:
        if option not in self.paths:
            raise StylekitError(f"This stage needs --{option}.")
        return self.paths[option]

    @cached_property
    def photos(self) -> ImageDirectory:
        return ImageDirectory.scan(self.get_path("photos"))

    @cached_property
    def styles(self) -> ImageDirectory:
        return ImageDirectory.scan(self.get_path("styles"))

    @cached_property
    def faces(self) -> ImageDirectory:
        return ImageDirectory.scan(self.get_path("faces"))

    @cached_property
    def ratings(self) -> tuple[list[Rating], list[str]]:
        return read_ratings(self.get_path("ratings"), self.paths.get("rated_images"))

    def resolve_checkpoint(self, name: str) -> str:
        """Apply --use to a stage's name. The shipped codebook is part of the shipped AesStyler."""
        return self.replacements.get(name, "aesstyler" if name == "codebook" else name)

    def get_resumed_settings(self, attribute: str) -> dict[str, Any]:
        """Return the settings of the task's model `attribute` in the resumed state. They override its checkpoint's."""
        return self.resumed_state["model_settings"].get(attribute, {}) if self.resumed_state else {}

    def describe_data(self, names: tuple[str, ...]) -> list[str]:
        """Return lines for the model card. They contain no paths."""
        counts = []
        for name in names:
            files, skipped = (
                self.ratings if name == "ratings" else (getattr(self, name).files, getattr(self, name).skipped)
            )
            counts.append(f"{name}: {len(files):,} images, {len(skipped):,} files skipped")
        return ["; ".join(counts).capitalize() + ".", self.terms or "The data's sources and terms were not stated."]


class TrainingTask(nn.Module):
    """A stage. It holds `model`, which is exported, and any other networks that its losses need."""

    required_data: ClassVar[tuple[str, ...]] = ("photos", "styles")
    loss_names: ClassVar[tuple[str, ...]] = ()
    model: nn.Module

    def __init__(self, config: Config, inputs: TrainingInputs) -> None:
        super().__init__()
        self.config, self.inputs, self.device = config, inputs, inputs.device
        self.active_losses = config.list_active_losses()

    @classmethod
    def check_config(cls, config: Config) -> None:
        """Raise `StylekitError` for settings that this task would otherwise ignore."""
        if scheduled := [name for name, weight in config.losses.items() if isinstance(weight, tuple)]:
            raise StylekitError(f"`losses.{scheduled[0]}` must be one number in this stage.")

    def make_sampler(self, validation: bool) -> Sampler:
        """The sampler is pickled for the loader's workers, so it must hold no networks."""
        raise NotImplementedError

    def calibrate(self) -> None:
        """Initialize layers from data. It is not called on resuming."""

    def finalize(self) -> None:
        """Fit the layers that depend on the final weights. It is called once, in the main process."""

    def receive_batch(self, index: int, batch: Batch) -> None:
        """Called with each new batch, and with those that fill the pool before the first step."""

    def compute_losses(self, batch: Batch) -> Losses:
        """Return the `active_losses` as unweighted scalars."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Losses:
        """Return the unweighted losses, and their weighted sum as "total"."""
        losses, weights = self.compute_losses(batch), cast(dict[str, float], self.config.losses)
        return losses | {"total": torch.stack([weights[name] * losses[name] for name in self.active_losses]).sum()}

    def validate(self) -> tuple[Metrics, Tensor | None]:
        """Return metrics on fixed validation data, and optionally a grid of sample images."""
        raise NotImplementedError

    def get_rate_scale(self, parameter_name: str) -> float:
        """Return the multiple of `learning_rate` for a parameter that Adam trains."""
        return 1.0

    def move_to_device(self, batch: Batch) -> Batch:
        moved = {name: x.to(self.device, non_blocking=self.device.type == "cuda") for name, x in batch.items()}
        return {name: x / 255 if x.dtype == torch.uint8 else x for name, x in moved.items()}

    def iterate_fixed_batches(self, count: int, *, validation: bool) -> Iterator[Batch]:
        stream = BatchStream(self.make_sampler(validation), "fixed")
        worker_count = min(self.get_worker_count(), count - 1)
        return map(self.move_to_device, DataLoader(stream, None, sampler=range(count), num_workers=worker_count))

    def get_worker_count(self) -> int:
        return get_worker_count(self.device) if self.config.workers is None else self.config.workers


def initialize_model(
    config: Config, inputs: TrainingInputs, model_class: type[Model], *source_classes: type[nn.Module], **fixed: Any
) -> tuple[Model, bool]:
    """Return the model to train, and whether `config.init` was of the same class.

    A checkpoint of one of `source_classes` initializes the tensors that it shares with the model. `fixed` overrides
    the model's settings.
    """
    source: Any = load_checkpoint(config.init, model_class, *source_classes) if config.init else None
    known = [setting.name for setting in fields(get_config_class(model_class))]
    if unknown := config.model.keys() - known:
        raise StylekitError(f"Unknown model settings: {', '.join(unknown)}. Known: {', '.join(known)}.")
    inherited = {name: value for name, value in vars(source.config).items() if name in known} if source else {}
    resumed = inputs.get_resumed_settings("model")
    try:
        model: Any = build_model(model_class, inherited | config.model | fixed | resumed)
    except ValidationError as error:
        raise StylekitError(f"Invalid model settings: {error}") from error
    for name in (config.model.keys() & inherited.keys()) - fixed.keys() - resumed.keys() - ADJUSTABLE_SETTINGS:
        if (requested := getattr(model.config, name)) != inherited[name]:
            raise StylekitError(
                f"The config has {name} = {requested}, but '{config.init}' has {inherited[name]}. "
                "Train that stage with the same config, and name it with --use."
            )
    if source:
        tensors, available = model.state_dict(), source.state_dict()
        shared = {name: x for name, x in available.items() if name in tensors and x.shape == tensors[name].shape}
        model.load_state_dict(tensors | shared)
    return cast(Model, load_backbones(model)), isinstance(source, model_class)
