"""Face detection in a photo of any size: an image pyramid proposes faces, and a close-up of each confirms it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from PIL import Image, ImageOps, ImageStat
from torch import Tensor

from stylekit.io.arrays import convert_to_tensor
from stylekit.ops.image import CELL_SIZE
from stylekit.runtime import Runtime
from stylekit.segmentation.faces import FaceMaps, FaceSegmenter

MIN_INPUT_FACE_WIDTH = 15  # in pixels of the pyramid's first level
MAX_FIRST_LEVEL_SIDE = 1300  # the level has at most this many pixels squared, which overrides `min_width`
MIN_FIRST_LEVEL_SIDE, MAX_LAST_LEVEL_SIDE = 136, 144  # the short side; a face may fill the last level
PYRAMID_RATIO = 3.5
CLOSE_UP_SIDE, CLOSE_UP_FACE_SIDE = 64, 30
MIN_PROPOSAL_CONFIDENCE, MIN_CONFIDENCE = 0.4, 0.72
MIN_FACE_LEVEL, MIN_GAMMA = 0.45, 0.4  # a darker close-up is brightened toward this level, in 0..1
MAX_PROPOSALS = 128
MAX_OVERLAP = 0.45  # of the smaller box, between two different faces


@dataclass(frozen=True)
class Face:
    box: tuple[float, float, float, float]  # left, top, right, bottom, from forehead to chin; it may leave the image
    confidence: float  # in 0..1


def detect_faces(
    runtime: Runtime, segmenter: FaceSegmenter, image: Image.Image, *, min_width: float = 60
) -> list[Face]:
    """Return the faces from `min_width` pixels wide, and often smaller ones, the most confident first."""
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    rows = runtime.run(_detect_boxes, runtime, segmenter, rgb, min_width)
    return [Face((left, top, right, bottom), confidence) for left, top, right, bottom, confidence in rows.tolist()]


def _detect_boxes(runtime: Runtime, segmenter: FaceSegmenter, image: Image.Image, min_width: float) -> Tensor:
    """Return (N, 5): each face's box and confidence. The functions below use the same rows, on the CPU."""

    def predict_boxes(inputs: Sequence[Image.Image]) -> Tensor:
        with runtime.autocast():
            maps = segmenter(torch.cat([convert_to_tensor(x, runtime.device) for x in inputs]))
        return decode_boxes(maps).cpu()

    levels = _build_pyramid(image, min_width)
    candidates = torch.cat(
        [
            predict_boxes([x])[0] * torch.tensor([*(image.width / x.width, image.height / x.height) * 2, 1])
            for x in levels
        ]
    )
    proposals = merge_boxes(candidates[candidates[:, 4] > MIN_PROPOSAL_CONFIDENCE])
    if not len(proposals):
        return proposals
    scales = (proposals[:, 2:4] - proposals[:, :2]).prod(1, keepdim=True).sqrt() / CLOSE_UP_FACE_SIDE
    centers = (proposals[:, :2] + proposals[:, 2:4]) / 2
    windows = torch.cat([centers - scales * CLOSE_UP_SIDE / 2, centers + scales * CLOSE_UP_SIDE / 2], 1)
    cells = predict_boxes([_brighten_face(_crop_close_up([image, *levels], window)) for window in windows])
    is_central = ((cells[..., :2] + cells[..., 2:4] - CLOSE_UP_SIDE).abs() / 2 < 0.35 * CLOSE_UP_FACE_SIDE).all(2)
    confidences = cells[..., 4] * is_central
    boxes = (F.normalize(confidences**4, p=1, eps=1e-30)[..., None] * cells[..., :4]).sum(1)
    combined = confidences.amax(1) ** 0.75 * proposals[:, 4] ** 0.25
    faces = torch.cat([windows[:, :2].repeat(1, 2) + boxes * scales, combined[:, None]], 1)
    return merge_boxes(faces[combined > MIN_CONFIDENCE])


def decode_boxes(maps: FaceMaps) -> Tensor:
    """Return each cell's box in pixels of the input, and its confidence, (B, H/8 * W/8, 5)."""
    rows, columns = (torch.arange(count, device=maps.offsets.device) + 0.5 for count in maps.offsets.shape[2:])
    sizes = maps.log_sizes.exp()
    centers = torch.stack(torch.meshgrid(columns, rows, indexing="xy")) + maps.offsets * sizes
    corners = torch.cat([centers - sizes / 2, centers + sizes / 2], 1) * CELL_SIZE
    return torch.cat([corners, maps.center_logits.sigmoid()], 1).flatten(2).mT


def merge_boxes(rows: Tensor) -> Tensor:
    """Non-maximum suppression, in which each group keeps its highest confidence and its weighted mean box."""
    rows, merged = rows[rows[:, 4].argsort(descending=True, stable=True)], [rows[:0]]
    while len(rows) and len(merged) <= MAX_PROPOSALS:
        areas = (rows[:, 2:4] - rows[:, :2]).prod(1)
        shared = (rows[:, 2:4].minimum(rows[0, 2:4]) - rows[:, :2].maximum(rows[0, :2])).clamp_min(0).prod(1)
        group = rows[shared >= MAX_OVERLAP * areas.maximum(areas[0])]
        merged.append(torch.cat([F.normalize(group[:, 4] ** 4, p=1, dim=0) @ group[:, :4], rows[0, 4:]])[None])
        rows = rows[shared < MAX_OVERLAP * areas.minimum(areas[0])]
    return torch.cat(merged)


def _build_pyramid(image: Image.Image, min_width: float) -> list[Image.Image]:
    """Return reduced copies, the largest first, whose sides the network accepts."""
    scale = max(MIN_INPUT_FACE_WIDTH / min_width, MIN_FIRST_LEVEL_SIDE / max(min(image.size), CLOSE_UP_SIDE))
    scale = min(scale, MAX_FIRST_LEVEL_SIDE / math.sqrt(image.width * image.height))
    levels = [image]
    while len(levels) == 1 or min(levels[-1].size) > MAX_LAST_LEVEL_SIDE:
        width, height = (CELL_SIZE * max(2, round(side * scale / CELL_SIZE)) for side in image.size)
        source = levels[-1].reduce(max(1, round(levels[-1].width / width - 0.4)))  # much faster than `resize` alone
        levels.append(source.resize((width, height), Image.Resampling.BICUBIC))
        scale = max(scale / PYRAMID_RATIO, 0.6 * MAX_LAST_LEVEL_SIDE / min(image.size))
    return levels[1:]


def _crop_close_up(levels: Sequence[Image.Image], window: Tensor) -> Image.Image:
    """Resample `window`, a box in `levels[0]`, from the smallest level that has enough pixels. Outside is black."""
    full = levels[0]
    enough = [x for x in levels if (window[2] - window[0]) * x.width / full.width >= CLOSE_UP_SIDE]
    level = min(enough or [full], key=lambda x: x.width)
    box = window * torch.tensor((level.width / full.width, level.height / full.height) * 2)
    outer = torch.cat([box[:2].floor(), box[2:].ceil()]).double()
    inner = tuple((box - outer[:2].repeat(2)).tolist())
    return level.crop(tuple(outer.tolist())).resize((CLOSE_UP_SIDE,) * 2, Image.Resampling.BICUBIC, inner)


def _brighten_face(close_up: Image.Image) -> Image.Image:
    """The network is less confident on dark faces, whether from skin tone or from shadow."""
    face = ImageOps.crop(close_up, (CLOSE_UP_SIDE - CLOSE_UP_FACE_SIDE) // 2).convert("L")
    level = min(max(ImageStat.Stat(face).mean[0], 1) / 255, MIN_FACE_LEVEL)
    gamma = max(MIN_GAMMA, math.log(MIN_FACE_LEVEL) / math.log(level))
    return close_up.point([round(255 * (value / 255) ** gamma) for value in range(256)] * 3)
