"""Converts stored checkpoints, looks and training runs to the current formats. No other module knows the older ones."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

CHECKPOINT_FORMAT, LOOK_FORMAT, RUN_FORMAT = 4, 2, 2
Record = dict[str, Any]

_KINDS = {
    "Autoencoder": "autoencoder",
    "StVae": "stvae",
    "AesStyler": "aesstyler",
    "Codebook": "codebook",
    "TANet": "tanet",
    "Referee": "independent_scorer",
    "ArtistClassifier": "artist_classifier",
    "FaceFinder": "face_segmenter",
}
_MODEL_SETTINGS = {"quilt": "patches", "overview": "skip_connections", "brushes": "normalized_depths"}
_LOSSES = {
    "strokes": "nearest_neighbor",
    "blotches": "local_affine_color",
    "bareness": "patch_coverage",
    "lattice": "checkerboard",
    "legibility": "content_hinge",
    "forgery": "style_adversarial",
    "critic": "style_discriminator",
}
# Applied in order. Each pattern matches whole components of a tensor's name.
_TENSOR_NAMES = {
    r"decoder\.stages\.(\d)": r"decoder.stages.\1.blocks",
    r"decoder\.brushes\.(\d)": r"decoder.stages.\1.normalized_blocks",
    r"decoder\.narrow\.(\d)": r"decoder.stages.\1.projection",
    r"decoder\.finish\.0": "decoder.output_head.conv1",
    r"decoder\.finish\.2": "decoder.output_head.conv2",
    r"first": "conv1",
    r"second": "conv2",
    r"entry(\d?)": r"input\1",
    r"finish": "output",
    r"inlay\.colours": "patch_fusion.color_embedding",
    r"inlay\.(detail|fine_detail)": r"patch_fusion.\1_embedding",
    r"inlay\.shares": "patch_fusion.gates",
    r"overview\.relu(\d)": r"skip_connections.content\1",
    r"overview\.quilt": "skip_connections.guide_embedding",
    r"overview\.washes": "skip_connections.color_gate",
    r"transformations\.0": "linear_transform.relu3_1",
    r"transformations\.1": "linear_transform.relu4_1",
    r"summary_variation": "variation",
    r"matrix_variations\.0": "variation.relu3_1",
    r"matrix_variations\.1": "variation.relu4_1",
    r"deviations": "component_std",
    r"standardize\.centre": "standardizer.mean",
    r"standardize\.spread": "standardizer.std",
    r"steps": "value_scales",
    r"colour": "color",
    r"critic": "style_discriminator.relu3_1",
    r"vgg": "loss_network",
}


def migrate_checkpoint_config(stored: Record) -> Record:
    """`format` is left as it is, for `migrate_checkpoint_tensors`. Formats 1 to 3 differ only in optional settings."""
    if stored["format"] == CHECKPOINT_FORMAT:
        return stored
    kind = _KINDS.get(stored["kind"], stored["kind"])
    settings = _rename_keys(stored["model"], _MODEL_SETTINGS)
    if kind in ("stvae", "aesstyler"):
        settings["match_spectrum"] = True
    if kind == "stvae":
        settings["variation_type"] = "affine"
    history = [
        _rename_keys(phase, {"figures": "metrics"}) | {"config": _migrate_phase(phase["config"])}
        for phase in stored.get("history", [])
    ]
    return stored | {"kind": kind, "model": settings, "history": history}


def migrate_checkpoint_tensors(tensors: dict[str, Tensor], config: Record) -> dict[str, Tensor]:
    if config["format"] == CHECKPOINT_FORMAT:
        return tensors
    migrated = _migrate_tensors(tensors)
    return _add_reference_features(migrated, "") if config["kind"] == "independent_scorer" else migrated


def migrate_look(stored: Record) -> Record:
    if stored["stylekit_look"] == 1:
        previous_behavior = {"abstraction": 0.0, "patch_strength": 1.0, "skin_tone": 1.0, "color_style": None}
        return previous_behavior | stored | {"stylekit_look": 2}
    return stored


def migrate_run_plan(plan: Record) -> Record:
    if plan["format"] == 1:
        return plan | {"format": 2, "phases": {key: _migrate_phase(phase) for key, phase in plan["phases"].items()}}
    return plan


def migrate_run_state(state: Record, stage: str) -> Record:
    """Format 1 lists averages and optimizer states by position. `name_positional_state` completes their migration."""
    if state["format"] != 1:
        return state
    weights = _migrate_tensors(state["weights"])
    if stage == "referee":
        weights = _add_reference_features(weights, "model.")
    model_settings = {part: _infer_settings(_select_prefix(weights, f"{part}.")) for part in ("model", "teacher")}
    positional = {key: state[key] for key in ("average", "optimizers")}
    positional["names"] = [_rename_tensor(name) for name in state["weights"]]
    return state | {"format": 2, "weights": weights, "model_settings": model_settings, "positional": positional}


def name_positional_state(state: Record, adam_names: Sequence[str], muon_names: Sequence[str]) -> Record:
    """Key a format 1 state's averages and optimizer states by parameter name, given what each optimizer trains."""
    if "positional" not in state:
        return state
    stored = state["positional"]
    trained = [name for name in stored["names"] if name in {*adam_names, *muon_names}]
    optimizers = [optimizer for optimizer in stored["optimizers"] if "state" in optimizer]
    groups = [[name for name in trained if name in names] for names in (adam_names, muon_names) if names]
    optimizer_state = {
        names[index]: values
        for names, optimizer in zip(groups, optimizers, strict=True)
        for index, values in optimizer["state"].items()
    }
    averages = zip((name for name in trained if name.startswith("model.")), stored["average"], strict=True)
    average = _select_prefix(state["weights"] | dict(averages), "model.")
    scaler = next((part for part in stored["optimizers"] if "state" not in part), None)
    return state | {"average": average, "optimizer": optimizer_state, "scaler": scaler}


def _migrate_phase(phase: Record) -> Record:
    only = [_rename_tensor(word) if "." in word else _rename_layer_word(word) for word in phase.get("only", ())]
    losses, model = (
        _rename_keys(phase.get("losses", {}), _LOSSES),
        _rename_keys(phase.get("model", {}), _MODEL_SETTINGS),
    )
    if not losses.get("style_discriminator"):  # the generator's term was ignored without the discriminator's
        losses.pop("style_adversarial", None)
    return phase | {"losses": losses, "model": model, "only": only}


def _rename_layer_word(word: str) -> str:
    """For the setting `only`, whose words match any part of a parameter's name."""
    modules = {
        "brushes": "normalized_blocks",
        "stages": ".blocks.",
        "narrow": ".projection.",
        "finish": "output_head",
        "entry": "decoder.input",
        "inlay": "patch_fusion",
        "overview": "skip_connections",
        "transformations": "linear_transform",
        "matrix_variations": "variation.relu",
    }
    return modules.get(word, _rename_tensor(word))


def _rename_tensor(name: str) -> str:
    for pattern, replacement in _TENSOR_NAMES.items():
        name = re.sub(rf"(?<![^.]){pattern}(?![^.])", replacement, name)
    return name


def _migrate_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The models in `tensors` may have any prefix. Layers that they lack are added with no effect on the output."""
    migrated = {_rename_tensor(name): tensor for name, tensor in tensors.items()}
    for prefix in _find_prefixes(migrated, "decoder.input3.bias"):
        eighth, quarter = (len(migrated[f"{prefix}decoder.input{level}.bias"]) for level in (4, 3))
        migrated[f"{prefix}decoder.control_encoder.to_condition.weight"] = torch.zeros(eighth, 2)
        migrated[f"{prefix}decoder.control_encoder.to_features.weight"] = torch.zeros(quarter, 7, 1, 1)
        for name in ("mean", "std"):
            if f"{prefix}standardizer.{name}" in migrated:
                migrated[f"{prefix}summary_standardizer.{name}"] = migrated.pop(f"{prefix}standardizer.{name}")
    for prefix in _find_prefixes(migrated, "up.1.0.bias"):  # a face segmenter, which then detects no boxes
        migrated[f"{prefix}box_output.weight"] = torch.zeros(5, len(migrated[f"{prefix}up.1.0.bias"]), 1, 1)
        migrated[f"{prefix}box_output.bias"] = torch.zeros(5)
    return _add_omitted_aesthetic_branches(migrated)


def _add_omitted_aesthetic_branches(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """In formats 1 to 3, AesStyler and TANet omit their MobileNetV2, which has its ImageNet weights."""
    for prefix in _find_prefixes(tensors, "adapters.0.bias") + _find_prefixes(tensors, "theme_vector.bias"):
        from stylekit.models.aesthetics.backbones import AestheticBranch  # imports timm, which takes seconds

        state = AestheticBranch.load_imagenet_state()
        tensors = tensors | {f"{prefix}aesthetic_branch.{name}": x for name, x in state.items()}
    return tensors


def _add_reference_features(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Zeros mean that the scorer has no reference paintings. Its scores do not depend on them."""
    return tensors | {f"{prefix}reference_features": torch.zeros(200, tensors[f"{prefix}linear.weight"].shape[1])}


def _infer_settings(tensors: dict[str, Tensor]) -> Record:
    """Return the architecture of a model in a format 1 state, whose initial checkpoint may have been replaced since."""
    if "decoder.input3.bias" not in tensors:
        return {"norm_type": "image"} if "up.1.0.bias" in tensors else {}

    def get_widths(*layers: str) -> list[int]:
        return [len(tensors[f"{layer}.bias"]) for layer in layers]

    def count_blocks(kind: str) -> list[int]:
        patterns = (rf"decoder\.stages\.{index}\.{kind}\.\d+\.conv1\.bias" for index in range(3))
        return [sum(bool(re.fullmatch(pattern, name)) for name in tensors) for pattern in patterns]

    is_distilled = "encoder.stages.0.0.bias" in tensors
    settings: Record = {
        "widths": get_widths("decoder.input4", *(f"decoder.stages.{index}.projection" for index in range(3))),
        "depths": count_blocks("blocks"),
        "normalized_depths": count_blocks("normalized_blocks"),
        "hidden_fractions": [1, 1, 1],
        "patches": "decoder.patch_fusion.gates.0.bias" in tensors,
        "skip_connections": "decoder.skip_connections.content3.bias" in tensors,
        "slim": get_widths(*(f"encoder.stages.{index}.0" for index in range(4))) if is_distilled else None,
    }
    if "linear_transform.relu3_1.basis" in tensors:
        settings |= {"rank": len(tensors["linear_transform.relu3_1.basis"]), "match_spectrum": True}
        settings |= {"match_colors": False, "smooth_detail": False}
    if "variation.component_std" in tensors:
        settings |= {"latent": len(tensors["variation.component_std"]), "variation_type": "affine"}
        settings |= {"predict_targets": False}
    if "codebook.values" in tensors:
        settings |= {"entries": len(tensors["codebook.values"]), "grid": tensors["codebook.values"].shape[2]}
    return settings


def _find_prefixes(tensors: dict[str, Tensor], suffix: str) -> list[str]:
    return [name.removesuffix(suffix) for name in tensors if name.endswith(suffix)]


def _select_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _rename_keys(record: Record, names: dict[str, str]) -> Record:
    return {names.get(key, key): value for key, value in record.items()}
