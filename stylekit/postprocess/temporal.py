"""Temporal smoothing for video. The model renders keyframes, and the frames between them are warped from the last one.

A keyframe is blended with the one before it, and reuses its patch composite, both warped along the optical flow.
"""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stylekit.ops.image import FrequencyBands, merge_frequency_bands, split_frequency_bands
from stylekit.postprocess.motion import Motion, make_coordinates, warp_array

HISTORY_WEIGHT = 0.92  # of the warped result, at full confidence, per frame of its age
MAX_HISTORY_DIFFERENCE = 70  # levels between the warped and the new result, which bounds ghosting
SNAP_DISTANCE = 0.3  # flow this near to an integer is rounded, so that static and panning scenes are not blurred
REFRESH_RATE, REFRESH_BLOCK_SIZE = 0.02, 48  # the fraction of the composite replaced per frame, in blocks of this side
BORDER_DISPLACEMENT = 6  # pixels of motion at which all of the composite's blocks at that border are replaced
COLOR_MAP_RIDGE = 100.0  # squared levels


class TemporalSmoother:
    """Call `store_keyframe` or `propagate_keyframe` for each frame in order, and `carry_composite` for each keyframe.

    Arrays are (H, W, 3) uint8. `motion` is None at the start of a scene.
    """

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        empty: np.ndarray = np.empty(0)
        self._key_frame = self._key_result = self._color_map = empty
        self._composite = torch.empty(0)

    def propagate_keyframe(self, frame: np.ndarray, motion: Motion) -> np.ndarray:
        """Warp the keyframe's result. Where the confidence is low, add the warping residual in the style's colors."""
        flow, confidence = motion.resize_flow(*frame.shape[:2])
        result = warp_array(self._key_result, _snap_flow(flow))
        left, top, width, height = cv2.boundingRect((confidence < 0.9).view(np.uint8))
        if width:
            area = slice(top, top + height), slice(left, left + width)
            expected = warp_array(self._key_frame, flow, cv2.INTER_LINEAR, area)
            change = cv2.transform(cv2.subtract(frame[area], expected, dtype=cv2.CV_32F), self._color_map)
            result[area] = cv2.add(result[area], change * cv2.merge([1 - confidence[area]] * 3), dtype=cv2.CV_8U)
        return result

    def store_keyframe(self, frame: np.ndarray, motion: Motion | None, result: np.ndarray) -> np.ndarray:
        """Return `result` blended with the last keyframe, which it replaces."""
        if motion:
            flow, confidence = motion.resize_flow(*result.shape[:2])
            history, weight = warp_array(self._key_result, _snap_flow(flow)), HISTORY_WEIGHT**motion.age * confidence
            limit = np.full_like(result, MAX_HISTORY_DIFFERENCE)
            history = cv2.min(cv2.max(history, cv2.subtract(result, limit)), cv2.add(result, limit))
            result = cv2.blendLinear(history, result, weight, 1 - weight)
        self._key_frame, self._key_result, self._color_map = frame, result, _fit_color_map(frame, result)
        return result

    def carry_composite(self, motion: Motion | None, composite: FrequencyBands) -> FrequencyBands:
        """Return the last keyframe's composite, warped on its device, with some blocks from the new `composite`.

        Each frame would match other patches, and their average has no texture. So blocks are kept or replaced whole.
        """
        merged = merge_frequency_bands(composite)
        if motion:
            flow, confidence = motion.resize_flow(*merged.shape[2:])
            keep_mask = _upload_array(self._sample_keep_mask(motion, confidence), merged)
            merged = merged.lerp(_warp_tensor(self._composite, flow), keep_mask)
        self._composite = merged
        return split_frequency_bands(merged)

    def _sample_keep_mask(self, motion: Motion, confidence: np.ndarray) -> np.ndarray:
        """Blocks at the borders are replaced in proportion to the motion, since what enters there is a streak."""
        (height, width), (horizontal, vertical) = confidence.shape, motion.measure_displacement()
        priorities = self._random.random((height // REFRESH_BLOCK_SIZE + 1, width // REFRESH_BLOCK_SIZE + 1))
        priorities[[0, -1]] -= vertical / BORDER_DISPLACEMENT
        priorities[:, [0, -1]] -= horizontal / BORDER_DISPLACEMENT
        mask = cv2.resize((priorities > REFRESH_RATE * motion.age).astype(np.float32), (width, height))
        return cv2.blur((np.minimum(mask, confidence) > 0.5).astype(np.float32), (5, 5))


def _fit_color_map(frame: np.ndarray, result: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 ridge regression of the colors of `result` on those of `frame`."""
    inputs, outputs = (x[::8, ::8].reshape(-1, 3).astype(np.float32) for x in (frame, result))
    covariance = np.cov(inputs, outputs, rowvar=False, bias=True)
    ridge = COLOR_MAP_RIDGE * np.eye(3)  # toward the identity, for colors that the frame lacks
    return np.linalg.solve(covariance[:3, :3] + ridge, covariance[:3, 3:] + ridge).T


def _snap_flow(flow: np.ndarray) -> np.ndarray:
    rounded = np.rint(flow)
    return cv2.copyTo(flow, (cv2.absdiff(flow, rounded) >= SNAP_DISTANCE).view(np.uint8), rounded)


def _warp_tensor(image: Tensor, flow: np.ndarray) -> Tensor:
    """Nearest-neighbor sampling of (1, C, H, W), with replicated borders."""
    height, width = image.shape[2:]
    normalization = np.array([[2 / (width - 1), 0, -1], [0, 2 / (height - 1), -1]])
    grid = cv2.transform(flow + make_coordinates(height, width), normalization)
    return F.grid_sample(image, _upload_array(grid, image)[None], "nearest", "border", align_corners=True)


def _upload_array(array: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(array).to(like.device, non_blocking=like.is_cuda)
