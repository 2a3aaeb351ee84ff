"""Full-size results through the command line, and the tasks through the API."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps
from skimage.metrics import structural_similarity

import stylekit
from benchmarks.timing import MODELS, make_photo, measure_seconds

STYLES = ["starry-night", "pencil", "mosaic", "poppies"]
LARGE_STYLE = "watercolor"  # it has 2048 px, so its texture is composited
PREVIEW_SIZE = 780
# The size, the frame count, and the pixels that the camera pans per frame.
VIDEOS = {
    "480p, a slow pan": ((854, 480), 90, 1),
    "480p, a pan so fast that every frame is a keyframe": ((854, 480), 20, 16),
    "1080p, a slow pan": ((1920, 1080), 20, 1),
}
RUN_AND_PRINT_STATUS = (
    "import sys, stylekit.cli; stylekit.cli.main(sys.argv[1:]); print(open('/proc/self/status').read())"
)


def benchmark_full_size() -> Iterator[str]:
    yield "| Command line, cold | Model | Seconds | Peak GB | SSIM to the preview |\n|---|---|---|---|---|"
    cases = [((640, 480), "stvae"), *(((6000, 4000), model) for model in MODELS), ((16320, 12240), "stvae")]
    with tempfile.TemporaryDirectory() as directory:
        for size, model in cases:
            source, output = Path(directory, f"{size[0]}.jpg"), Path(directory, "out.jpg")
            if not source.exists():
                make_photo(*size, "portrait").save(source, quality=92)
            arguments, start = (
                ["stylize", str(source), "-s", LARGE_STYLE, "-m", model, "-o", str(output)],
                time.perf_counter(),
            )
            status = subprocess.check_output(
                [sys.executable, "-c", RUN_AND_PRINT_STATUS, *arguments], text=True
            ).split()
            seconds, peak = time.perf_counter() - start, int(status[status.index("VmHWM:") + 1]) * 1024 / 1e9
            preview = stylekit.stylize(source, LARGE_STYLE, model=model, output_size=min(PREVIEW_SIZE, size[0]))
            result = stylekit.stylize(output, LARGE_STYLE, strength=0, output_size=preview.width)
            ssim = structural_similarity(
                *(np.asarray(x.convert("L")) for x in (result, preview)), gaussian_weights=True
            )
            yield f"| {size[0] * size[1] / 1e6:.1f} MP | `{model}` | {seconds:.1f} | {peak:.2f} | {ssim:.3f} |"


def benchmark_tasks() -> Iterator[str]:
    look, gradient = stylekit.Look.of(STYLES, model="stvae-fast"), Image.linear_gradient("L")
    disk = Image.radial_gradient("L").point(lambda level: 255 * (level < 128))
    stylekit.best_blends(make_photo(64, 64), look)  # loads the networks
    yield "| Seconds with `stvae-fast` and four styles | 0.3 MP | 12 MP |\n|---|---|---|"
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)

        def stylize_regions(masks: list[Image.Image], photo: Image.Image) -> None:
            stylekit.stylize(photo, look, masks=[*masks, None, None])

        def stylize_three_files(photo: Image.Image) -> None:
            paths = [directory / f"{index}.jpg" for index in range(3)]
            for index, path in enumerate(paths):
                photo.save(path, quality=90 + index)
            stylekit.stylize_files(paths, directory / f"{photo.width}.zip", look)

        tasks: dict[str, Callable[[Image.Image], object]] = {
            "One result": lambda photo: stylekit.stylize(photo, look),
            "Regions, two overlapping gradients": partial(stylize_regions, [gradient, gradient.rotate(90)]),
            "Regions, a disk and the rest": partial(stylize_regions, [disk, ImageOps.invert(disk)]),
            "Palette only": lambda photo: stylekit.stylize(photo, look, colors="palette"),
            "Blend map, 25 cells": lambda photo: stylekit.blend_map(photo, look),
            "Best blends": lambda photo: stylekit.best_blends(photo, look),
            "Morph, 120 frames": lambda photo: stylekit.morph(photo, directory / "morph.mp4", look),
            "Three photos to a ZIP": stylize_three_files,
            "Painting rank": stylekit.painting_rank,
        }
        for title, task in tasks.items():
            durations = (measure_seconds(partial(task, make_photo(*size))) for size in ((640, 480), (4000, 3000)))
            yield f"| {title} | {' | '.join(f'{seconds:.2f}' for seconds in durations)} |"
        yield "\n| Frames per second with `stvae-fast` | One style | Four styles |\n|---|---|---|"
        for title, (size, frame_count, speed) in VIDEOS.items():
            source = _write_panning_video(directory / "in.mp4", size, frame_count, speed)
            stylize = partial(stylekit.stylize_video, source, directory / "out.mp4")
            looks = stylekit.Look.of(STYLES[0], model=look.model), look
            rates = (frame_count / measure_seconds(partial(stylize, x)) for x in looks)
            yield f"| {title} | {' | '.join(f'{rate:.1f}' for rate in rates)} |"


def _write_panning_video(path: Path, size: tuple[int, int], frame_count: int, speed: int) -> Path:
    scene = make_photo(size[0] + speed * frame_count, size[1])
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, width=size[0], height=size[1])
        for left in range(0, speed * frame_count, speed):
            container.mux(stream.encode(av.VideoFrame.from_image(scene.crop((left, 0, left + size[0], size[1])))))
        container.mux(stream.encode())
    return path
