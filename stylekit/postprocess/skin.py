"""Skin: equal contrast of facial features before the model, and a plausible hue after it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from stylekit.ops.image import CELL_SIZE, blur_box, compute_luminance, upsample_cells
from stylekit.ops.linalg import disable_autocast
from stylekit.postprocess.color import make_opponent_axes, project_colors

FEATURE_CONTRAST, MAX_FEATURE_GAIN = 0.06, 2.5  # the RMS band-pass luminance of a well-lit light face, and the limit
SKIN_SCALE = 4  # the maps have one position per 4 x 4 pixels
CHROMATICITY_TOLERANCE = 0.11  # the distance from the faces' mean chromaticity at which a pixel is no longer skin
MAX_HUE_TANGENT, SATURATION_RANGE = 0.4, (0.65, 1.4)  # plausible chroma, relative to that of the photo
MONOCHROME_RANGE = (0.012, 0.03)  # the chroma of a result that its luminance does not explain: from none to colorful
STROKE_CHROMA = 0.45  # the fraction of the strokes' own chroma that plausible skin keeps
LUMINANCE_SHARE, MAX_LUMINANCE_SHIFT = 0.7, 0.3


@dataclass(frozen=True)
class Skin:
    mask: Tensor  # (B, 1, H/4, W/4) in 0..1: the faces, and what has their color near them
    colors: Tensor  # (B, 3, H/4, W/4), of the photo


def equalize_face_contrast(image: Tensor, face_mask: Tensor) -> Tensor:
    """Amplify the features of faces with low contrast, which dark skin and dim light cause. Their mean is unchanged."""
    gray = compute_luminance(image)
    detail = gray - upsample_cells(blur_box(F.avg_pool2d(gray, CELL_SIZE), 1))
    weights = face_mask.square()
    variance = blur_box(weights * F.avg_pool2d(detail.square(), CELL_SIZE), 4, 2) / (blur_box(weights, 4, 2) + 1e-4)
    gain = (FEATURE_CONTRAST * (variance + 1e-6).rsqrt()).clamp(1, MAX_FEATURE_GAIN)
    return image.addcmul(detail, upsample_cells((gain - 1) * face_mask)).clamp_(0, 1)


def find_skin(image: Tensor, face_mask: Tensor) -> Skin:
    colors = F.avg_pool2d(image, SKIN_SCALE).contiguous()
    gray, faces = compute_luminance(colors), F.interpolate(face_mask, colors.shape[2:], mode="bilinear")
    chromaticity, weights = _compute_chroma(colors) / (gray + 0.08), faces**4 * gray
    mean = (chromaticity * weights).sum((2, 3), keepdim=True) / (weights.sum((2, 3), keepdim=True) + 1e-4)
    similarity = (-(((chromaticity - mean).square().sum(1, keepdim=True) / CHROMATICITY_TOLERANCE**2 / 2) ** 2)).exp()
    # A blurred mask exceeds a threshold up to a distance that is proportional to the face's size.
    proximity = torch.stack([blur_box(face_mask, radius, 2) for radius in (2, 4, 8)]).amax(0).mul(9).clamp_max(1)
    nearby = similarity * F.interpolate(proximity, colors.shape[2:], mode="bilinear")
    return Skin(blur_box(torch.maximum(faces, nearby), 1), colors)


def adjust_skin_tone(image: Tensor, skin: Skin, skin_tone: Tensor) -> Tensor:
    """At `skin_tone` 0 skin has the photo's colors, at 0.5 the plausible ones nearest to the style's, and at 1 its own.

    A monochrome `image` keeps its chroma.
    """
    small = F.avg_pool2d(image, SKIN_SCALE)
    gray, chroma, photo_gray = compute_luminance(small), _compute_chroma(small), compute_luminance(skin.colors)
    toward_photo, toward_plausible = (1 - 2 * skin_tone).clamp(0, 1), (2 - 2 * skin_tone).clamp(0, 1)
    weights = blur_box(skin.mask, 3, 2) + 1e-3
    shift = blur_box(skin.mask * (photo_gray - gray), 3, 2) / weights
    shift = LUMINANCE_SHARE * (1 - skin_tone) * shift.clamp(-MAX_LUMINANCE_SHIFT, MAX_LUMINANCE_SHIFT)

    smooth_chroma = blur_box(chroma, 1, 2)
    natural = _compute_chroma(skin.colors) * ((blur_box(gray + shift, 1) + 0.15) / (photo_gray + 0.15)).clamp(0.4, 2)
    target = _limit_chroma(smooth_chroma, natural).lerp(natural, toward_photo)
    amount = skin.mask * toward_plausible * _measure_colorfulness(gray, chroma)
    stroke_loss = amount * (1 - STROKE_CHROMA * (1 - toward_photo))
    maps = torch.cat(
        [amount * (target - smooth_chroma) + stroke_loss * smooth_chroma, stroke_loss, skin.mask * shift], 1
    )
    offset, stroke_loss, shift = upsample_cells(maps, SKIN_SCALE).split([2, 1, 1], 1)
    change = project_colors(offset - stroke_loss * _compute_chroma(image), make_opponent_axes(image)[1:].T)
    return (image + change + (shift - compute_luminance(change))).clamp_(0, 1)


def _compute_chroma(image: Tensor) -> Tensor:
    return project_colors(image, make_opponent_axes(image)[1:])


def _limit_chroma(chroma: Tensor, natural: Tensor) -> Tensor:
    """Clamp the hue and the saturation of `chroma` to a neighborhood of `natural`. Both are (B, 2, h, w)."""
    normal = torch.cat([-natural[:, 1:], natural[:, :1]], 1)
    square = natural.square().sum(1, keepdim=True) + 1e-4
    along = ((chroma * natural).sum(1, keepdim=True) / square).clamp(*SATURATION_RANGE)
    across = ((chroma * normal).sum(1, keepdim=True) / square / along).clamp(-MAX_HUE_TANGENT, MAX_HUE_TANGENT)
    return along * (natural + across * normal)


def _measure_colorfulness(gray: Tensor, chroma: Tensor) -> Tensor:
    """Return 0 if the chroma is a linear function of the luminance, as in pencil or sepia, and 1 if far from that."""
    with disable_autocast(gray):
        x, y = (values - values.mean((2, 3), keepdim=True) for values in (gray, chroma))
        residual = y - x * (x * y).sum((2, 3), keepdim=True) / (x.square().sum((2, 3), keepdim=True) + 1e-6)
        low, high = MONOCHROME_RANGE
        return ((residual.square().sum(1, keepdim=True).mean((2, 3), keepdim=True).sqrt() - low) / (high - low)).clamp(
            0, 1
        )
