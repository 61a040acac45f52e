"""Frames to an MP4 or GIF file, through ffmpeg."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np

from pipeline.errors import EnvError, RunError
from pipeline.system.files import writing

_ENCODINGS = {
    # Players want H.264 in this pixel format, and that wants even sides.
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -pix_fmt yuv420p -movflags +faststart",
    # Dithering would double the size.
    ".gif": "-vf split[a][b];[a]palettegen=max_colors=64[p];[b][p]paletteuse=dither=none",
}


class Video:
    """The file appears, whole, when the context is left without an error."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps, self._frames = path, fps, 0
        self._draft = path.absolute().with_name(f".{path.stem}.tmp{path.suffix}")
        self._encoder: Any = None
        self._shape: tuple[int, ...] = ()

    @staticmethod
    def max_fps(path: Path) -> int:
        return 25 if path.suffix.lower() == ".gif" else 60

    @property
    def seconds(self) -> float:
        return self._frames / self._fps

    def add(self, frame: Any) -> None:
        image = np.asarray(frame)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (3, 4):
            given = "None" if frame is None else f"{image.dtype} values of shape {image.shape}"
            raise EnvError(f"render() must return (height, width, 3) uint8 values, not {given}.")
        if self._encoder is None:
            self._start(image.shape)
        if image.shape != self._shape:
            raise EnvError(f"render() changed its shape from {self._shape} to {image.shape}.")
        try:
            self._encoder.stdin.write(image[..., :3].tobytes())
        except OSError:
            raise self._failure() from None
        self._frames += 1

    def __enter__(self) -> Self:
        self._log = tempfile.TemporaryFile()
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        try:
            if self._encoder is not None and error_type is not None:
                self._encoder.kill()
                self._encoder.communicate()
            elif self._encoder is not None:
                self._encoder.communicate()
                if self._encoder.returncode:
                    raise self._failure()
                with writing(self._path):
                    self._draft.replace(self._path)
        finally:
            self._log.close()
            self._draft.unlink(missing_ok=True)

    def _start(self, shape: tuple[int, ...]) -> None:
        # Its own writer does not report a failed encoding, so we take only its ffmpeg.
        from imageio_ffmpeg import get_ffmpeg_exe

        raw = f"-f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -r {self._fps} -i -"
        words = f"-y -v error {raw} {_ENCODINGS[self._path.suffix.lower()]}".split()
        self._shape = shape
        self._encoder = subprocess.Popen(
            [get_ffmpeg_exe(), *words, self._draft], stdin=subprocess.PIPE, stderr=self._log
        )

    def _failure(self) -> RunError:
        self._encoder.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines() or ["ffmpeg stopped"]
        return RunError(f"Cannot write {self._path}: {lines[0]}")
