"""The optical flow from each video frame to the last keyframe, and the choice of keyframes.

Neither depends on a stylized result, so several keyframes can be chosen first and rendered as one batch.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from PIL import Image

ERROR_SCALE = 12.0  # the warping error, in levels, at which the confidence is 1/e
SCENE_CUT_CONFIDENCE = 0.38  # a lower mean confidence is a scene cut
MAX_FLOW_PIXELS, MIN_FLOW_SIDE = 854 * 480, 96
# A keyframe is due after this many frames, this fraction of occlusion, or this many pixels of mean motion.
MAX_AGE, MAX_OCCLUDED_FRACTION, MAX_DISPLACEMENT = 6, 0.15, 12
MAX_OCCLUDED_FACE_FRACTION = 0.005  # warping cannot reproduce disoccluded eyes or teeth
OBJECT_SIDE, MAX_OBJECT_ERROR = 48, 32  # a square with a larger mean error, in levels, holds an untracked object
ALLOCATE: Any = None  # makes OpenCV allocate the output, which its type stubs do not allow


@dataclass(frozen=True)
class Motion:
    """From a frame to the last keyframe before it, at a size of at most MAX_FLOW_PIXELS."""

    flow: np.ndarray  # (h, w, 2), in pixels
    error: np.ndarray  # (h, w): the warping error, in levels
    confidence: np.ndarray  # (h, w) in 0..1
    age: int  # frames since the keyframe

    def measure_displacement(self) -> tuple[float, float]:
        horizontal, vertical, *_ = cv2.mean(np.abs(self.flow[::4, ::4]))
        return horizontal, vertical

    def resize_flow(self, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the flow and the confidence at another size."""
        if (height, width) == self.confidence.shape:
            return self.flow, self.confidence
        scales = np.diag([width / self.flow.shape[1], height / self.flow.shape[0]])
        flow = cv2.resize(cv2.transform(self.flow, scales), (width, height))
        return flow, cv2.resize(self.confidence, (width, height))


class MotionTracker:
    """Call `track_frame` with each frame, and then `mark_keyframe` if the model will render it."""

    def __init__(self) -> None:
        self._estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._confidence_table = np.exp(-((np.arange(256) / ERROR_SCALE) ** 4)).astype(np.float32)
        empty: np.ndarray = np.empty(0)
        self._gray = self._key_gray = self._key_faces = empty
        self._shape = self._key_shape = empty.shape
        self._age = 0

    def track_frame(self, frame: np.ndarray) -> Motion | None:
        """`frame` is (H, W, 3) uint8. Return None at the start of a scene."""
        height, width = frame.shape[:2]
        scale = min(1.0, (MAX_FLOW_PIXELS / (width * height)) ** 0.5)
        size = (max(MIN_FLOW_SIDE, round(width * scale)), max(MIN_FLOW_SIDE, round(height * scale)))
        self._gray = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
        self._shape, self._age = frame.shape, self._age + 1
        if self._shape != self._key_shape:
            return None
        flow = self._estimator.calc(self._gray, self._key_gray, ALLOCATE)
        error = cv2.blur(cv2.absdiff(warp_array(self._key_gray, flow, cv2.INTER_LINEAR), self._gray), (5, 5))
        # An object's strokes extend beyond its outline, so its error is dilated.
        confidence = cv2.LUT(cv2.blur(cv2.dilate(error, np.ones((11, 11), np.uint8)), (7, 7)), self._confidence_table)
        return Motion(flow, error, confidence, self._age) if confidence.mean() > SCENE_CUT_CONFIDENCE else None

    def needs_keyframe(self, motion: Motion | None) -> bool:
        if motion is None or motion.age >= MAX_AGE:
            return True
        is_occluded = motion.confidence < 0.5
        return bool(
            is_occluded.mean() >= MAX_OCCLUDED_FRACTION
            or (self._key_faces.any() and is_occluded[self._key_faces].mean() >= MAX_OCCLUDED_FACE_FRACTION)
            or cv2.blur(motion.error, (OBJECT_SIDE, OBJECT_SIDE)).max() > MAX_OBJECT_ERROR
            or max(motion.measure_displacement()) >= MAX_DISPLACEMENT
        )

    def mark_keyframe(self, face_mask: Image.Image | None = None) -> None:
        """`face_mask` has any size."""
        self._key_gray, self._key_shape, self._age = self._gray, self._shape, 0
        self._key_faces = np.asarray(face_mask.resize(self._gray.shape[::-1])) > 127 if face_mask else np.empty(0)


@lru_cache(4)
def make_coordinates(height: int, width: int) -> np.ndarray:
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), 2, dtype=np.float32)


def warp_array(
    image: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_CUBIC, area: tuple[slice, ...] = ()
) -> np.ndarray:
    """Return only `area` of the result, or all of it by default."""
    coordinates = flow[area] + make_coordinates(*flow.shape[:2])[area]
    return cv2.remap(image, coordinates, ALLOCATE, interpolation, borderMode=cv2.BORDER_REPLICATE)
