"""A scene as a GIF or an MP4."""

import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image
from scipy.spatial import KDTree

from landscape.errors import InputError
from landscape.plots.scenes import Scene
from landscape.results.kinds import kind_of

_FRAMES_A_SECOND = 12.5
_PAUSE = 15  # frames, for which the last is held


def write_animation(result: xr.Dataset, path: Path, over: str | None) -> None:
    scene = kind_of(result).part("figure").scene(result, over)
    (_write_gif if path.suffix.lower() == ".gif" else _write_mp4)(scene, path)


def _camera(scene: Scene, dpi: int) -> Callable[[int], np.ndarray]:
    canvas = FigureCanvasAgg(scene.figure)
    scene.figure.set_dpi(dpi)
    for artist in scene.show(0):
        artist.set(animated=True, in_layout=False)
    canvas.draw()
    still = canvas.copy_from_bbox(scene.figure.bbox)

    def picture(frame: int) -> np.ndarray:
        canvas.restore_region(still)
        for artist in scene.show(frame):
            scene.figure.draw_artist(artist)
        return np.array(canvas.buffer_rgba())[:, :, :3]

    return picture


def _write_gif(scene: Scene, path: Path) -> None:
    picture = _camera(scene, dpi=90)
    indexed = _shared_palette([picture(frame) for frame in np.linspace(0, scene.frames - 1, 5).astype(int)])
    first, *rest = (indexed(picture(frame)) for frame in range(scene.frames))
    durations = [1000 / _FRAMES_A_SECOND] * (scene.frames - 1) + [1000 * _PAUSE / _FRAMES_A_SECOND]
    first.save(path, "GIF", save_all=True, append_images=rest, duration=durations if rest else 0, loop=0)


def _shared_palette(samples: list[np.ndarray]) -> Callable[[np.ndarray], Image.Image]:
    """One palette for all frames, so that still parts do not flicker and need not be stored again."""
    weights = np.array([2**16, 2**8, 1], np.int32)

    def colours_of(codes: np.ndarray) -> np.ndarray:
        return (codes[:, None] // weights % 256).astype(np.uint8)

    codes, counts = np.unique(np.vstack(samples) @ weights, return_counts=True)
    # The commonest colours are kept exactly, and the rest weighted so that a thin line still gets its own.
    weighted = np.repeat(colours_of(codes), np.sqrt(counts).astype(int), axis=0)
    blended = Image.fromarray(weighted[None]).quantize(223, kmeans=2).getpalette() or []
    palette = np.vstack([colours_of(codes[np.argsort(-counts)[:32]]), np.reshape(blended, (-1, 3))]).astype(np.uint8)
    nearest, known = KDTree(palette), np.full(2**24, 255, np.uint8)

    def indexed(picture: np.ndarray) -> Image.Image:
        # Pillow's own lookup is approximate, and tints the white of the page.
        codes = picture @ weights
        new = np.unique(codes[known[codes] == 255])
        known[new] = nearest.query(colours_of(new))[1]
        image = Image.fromarray(known[codes])
        image.putpalette(palette.tobytes())
        return image

    return indexed


def _write_mp4(scene: Scene, path: Path) -> None:
    picture = _camera(scene, dpi=130)
    height, width, _ = picture(0).shape
    source = f"-f rawvideo -pixel_format rgb24 -video_size {width}x{height} -framerate {_FRAMES_A_SECOND} -i -"
    # Players want this pixel format, and it wants even sides.
    encoding = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2:color=white -pix_fmt yuv420p"
    command = ["ffmpeg", "-loglevel", "error", *source.split(), *encoding.split(), "-y", f"file:{path}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin is not None
        with suppress(BrokenPipeError):  # its own message says why
            for frame in [*range(scene.frames), *[scene.frames - 1] * _PAUSE]:
                ffmpeg.stdin.write(picture(frame).tobytes())
        complaint = ffmpeg.communicate()[1].decode(errors="replace").strip()
    if ffmpeg.returncode:
        raise InputError(
            f"ffmpeg could not write the MP4: {complaint.splitlines()[0] if complaint else 'it gave no reason'}"
        )
