import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageSequence

import landscape as ls
from landscape.results.kinds import kind_of


def scene_of(result, over):
    return kind_of(result).part("figure").scene(result, over)


def frames_of(path):
    with Image.open(path) as image:
        return np.stack([frame.convert("RGB") for frame in ImageSequence.Iterator(image)])


def test_each_frame_of_a_grid_is_its_slice(results):
    for over, lines in {None: results["contours"].loss, "b": results["contours"].loss.T}.items():
        scene = scene_of(results["contours"], over)
        np.testing.assert_array_equal([scene.show(frame)[0].get_ydata() for frame in range(scene.frames)], lines)
    np.testing.assert_array_equal(
        scene_of(results["volume"], "c").show(1)[0].get_array(), results["volume"].loss.sel(c=1)
    )


def test_the_overview_beside_a_moving_curve_explains_its_star(results):
    overview = scene_of(results["contours"], None).figure.axes[1]
    assert overview.get_legend().get_texts()[0].get_text().startswith("lowest on this grid")


def test_frames_show_the_fit_and_the_swarm_at_their_step(results):
    *_, fit, counter = scene_of(results["runs"], None).show(2)
    np.testing.assert_array_equal(fit.get_ydata(), results["runs"].curve_y[-1, -1, 2])
    assert counter.get_text() == f"step {results['runs'].frame_step[2].item()}"
    swarm = results["swarm"]
    dots, _ = scene_of(swarm, None).show(2)
    expected = swarm.path_params.sel(step=swarm.frame_step[2], parameter=["b", "a"]).values.reshape(-1, 2)
    np.testing.assert_array_equal(dots.get_offsets(), expected)


@pytest.mark.parametrize("kind", ["contours", "volume", "runs", "swarm"])
def test_things_move_inside_axes_that_do_not(results, kind, tmp_path):
    ls.save(results[kind], tmp_path / "moving.gif")
    frames = frames_of(tmp_path / "moving.gif")
    assert len(frames) == scene_of(results[kind], None).frames
    changes = np.ptp(frames, axis=0).any(axis=-1)
    assert changes[60:].any()
    assert not changes[:, :40].any()  # the numbers on the vertical axis
    assert not changes[-32:].any()  # and on the horizontal one
    assert (frames[:, 0, 0] == 255).all()


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_an_mp4_holds_every_frame(results, tmp_path):
    (folder := tmp_path / "-odd: name%d").mkdir()
    ls.save(results["contours"], folder / "moving.mp4")
    count = [
        "ffprobe",
        "-v",
        "error",
        "-count_frames",
        "-show_entries",
        "stream=nb_read_frames,pix_fmt",
        "-of",
        "csv=p=0",
    ]
    assert subprocess.check_output([*count, folder / "moving.mp4"], text=True).strip() == "yuv420p,24"


def test_an_mp4_without_a_working_ffmpeg_is_refused_and_replaces_nothing(results, tmp_path, monkeypatch):
    (target := tmp_path / "old.mp4").write_text("old")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ls.InputError, match="needs the program ffmpeg"):
        ls.save(results["contours"], target)
    (tmp_path / "ffmpeg").write_text("#!/bin/sh\necho no encoder >&2; exit 1")
    (tmp_path / "ffmpeg").chmod(0o755)
    with pytest.raises(ls.InputError, match="no encoder"):
        ls.save(results["contours"], target)
    assert target.read_text() == "old"


@pytest.mark.parametrize(
    ("kind", "over", "cause"),
    [("map", None, "a result of path"), ("curve", None, "two or more"), ("volume", "d", "no axis 'd'")],
)
def test_what_cannot_be_animated(results, kind, over, cause, tmp_path):
    with pytest.raises(ls.InputError, match=cause):
        ls.save(results[kind], tmp_path / "moving.gif", over=over)
    assert not list(tmp_path.iterdir())
