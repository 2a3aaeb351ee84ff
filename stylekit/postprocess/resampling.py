"""Resampling of one tile of a map."""

import torch
import torch.nn.functional as F
from torch import Tensor

Box = tuple[int, int, int, int]  # left, top, right, bottom


def resample_tile(field: Tensor, size: tuple[int, int], box: Box) -> Tensor:
    """Return `box` of `field` resized bilinearly to `size`. Only the rows of `box` are computed."""
    (left, top, right, bottom), height = box, field.shape[2]
    if field.shape[:1:-1] == size:
        return field[..., top:bottom, left:right]
    y = ((torch.arange(top, bottom, device=field.device) + 0.5) * height / size[1] - 0.5).clamp(0, height - 1)
    above, below = (field.index_select(2, index.long()) for index in (y.floor(), y.ceil()))
    rows = above.lerp(below, y.frac()[:, None])
    return F.interpolate(rows, (bottom - top, size[0]), mode="bilinear")[..., left:right]
