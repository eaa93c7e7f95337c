"""Reading recordings, with FFmpeg's libraries."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import av
import numpy as np

from .._errors import InvalidInputError
from .._numpy import Array
from ._files import read_bytes

Recording = str | os.PathLike[str] | bytes | tuple[Array, int]


def _resample(frames: Iterable[Any], rate: int) -> list[Array]:
    """To one channel. Joined files can change their format midway."""
    pieces = []
    for _, alike in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
        resampler = av.AudioResampler(format="fltp", rate=rate)
        for frame in alike:
            pieces += [part.to_ndarray().mean(0) for part in resampler.resample(frame)]
        pieces += [part.to_ndarray().mean(0) for part in resampler.resample(None)]
    return pieces


def _from_samples(samples: Array, given_rate: int, rate: int) -> list[Array]:
    samples = np.asarray(samples)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "if" or given_rate <= 0:
        raise InvalidInputError("expected samples as [time] or [time, channel], and their rate in hertz")
    if samples.size == 0:
        return []
    if samples.dtype.kind == "i":
        samples = samples / 2.0 ** (8 * samples.itemsize - 1)
    mono = samples.reshape(len(samples), -1).mean(1).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(mono[None], format="fltp", layout="mono")
    frame.sample_rate = given_rate
    return _resample([frame], rate)


def _frames(data: bytes, name: str) -> Iterator[Any]:
    try:
        # A playlist names other files and addresses, none of which may be opened.
        with av.open(io.BytesIO(data), "r", container_options={"protocol_whitelist": "none"}) as container:
            if not container.streams.audio:
                raise InvalidInputError(
                    f"{name} has no sound track: give a recording, such as a WAV or MP3 file"
                )
            yield from container.decode(audio=0)
    except (av.FFmpegError, OSError) as error:
        raise InvalidInputError(
            f"cannot read {name} as a recording ({error.strerror}): it is damaged, or is not sound. "
            "Give a WAV, FLAC, MP3, Ogg, Opus or M4A file"
        ) from error


def check_recording(source: str | bytes) -> None:
    """Refuses, before any slow work, a file that does not start as a recording does."""
    next(_frames(*read_bytes(source, "recording")), None)


def read_recording(source: Recording, rate: int) -> Array:
    """One channel of fp32 samples."""
    if isinstance(source, tuple):
        name, pieces = "the recording", _from_samples(*source, rate)
    elif isinstance(source, np.ndarray):
        raise InvalidInputError("samples need their rate: give (samples, rate)")
    else:
        data, name = read_bytes(source, "recording")
        pieces = _resample(_frames(data, name), rate)
    if not sum(map(len, pieces)):
        raise InvalidInputError(f"{name} holds no samples: record it again")
    samples = np.concatenate(pieces)
    if not np.isfinite(samples).all():
        raise InvalidInputError(f"{name} holds NaN or infinity: record or convert it again")
    return samples
