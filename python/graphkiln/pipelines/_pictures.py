"""Reading and writing pictures, and drawing results on them."""

from __future__ import annotations

import colorsys
import io
import os
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from .._errors import FileError, InvalidInputError
from .._numpy import Array
from ._files import read_bytes

Picture = str | os.PathLike[str] | bytes | Image.Image | Array
Box = tuple[float, float, float, float]


def _upright_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Converting would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) // 256).astype(np.uint8))
    if image.has_transparency_data:  # As a viewer shows it.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def read_picture(source: Picture) -> Image.Image:
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (3,), (4,)):
            raise InvalidInputError(
                f"expected a picture as uint8 [height, width, 3], but got {source.dtype} {list(source.shape)}"
            )
        source = Image.fromarray(source)
    if isinstance(source, Image.Image):
        if 0 in source.size:
            raise InvalidInputError("the picture is empty: give one with some pixels")
        return _upright_rgb(source)
    data, name = read_bytes(source, "picture")
    try:
        return _upright_rgb(Image.open(io.BytesIO(data)))
    except Image.DecompressionBombError as error:
        raise InvalidInputError(f"{name} has too many pixels: scale it down first") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InvalidInputError(
            f"cannot read {name} as a picture: it is damaged, or is not one. "
            "Give a PNG, JPEG, WebP, GIF, BMP or TIFF file"
        ) from error


def check_destination(path: Path) -> str:
    """Refuses, before any slow work, a path that a picture cannot be written to. Gives its format."""
    kind = Image.registered_extensions().get(path.suffix.lower(), "")
    if kind not in Image.SAVE:
        raise InvalidInputError(
            f"cannot tell a picture format from the name {str(path)!r}: end it in .png or .jpg"
        )
    if path.is_dir() or not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise FileError(f"cannot write {str(path)!r}: name a file in a folder that exists and is writable")
    return kind


def write_picture(picture: Image.Image, path: Path) -> None:
    encoded, kind = io.BytesIO(), check_destination(path)
    try:
        picture.save(encoded, kind)
        path.write_bytes(encoded.getvalue())
    except (OSError, ValueError) as error:
        raise FileError(f"cannot write {str(path)!r}: {error}") from error


def _colour(label: str) -> tuple[int, int, int]:
    red, green, blue = colorsys.hsv_to_rgb(zlib.crc32(label.encode()) / 2**32, 0.75, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def _caption(picture: Image.Image, x: float, y: float, text: str, colour: tuple[int, int, int]) -> None:
    """With its lower left corner at this point, or as near to it as fits."""
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(max(11, max(picture.size) // 45))
    _, _, width, height = pen.textbbox((2, 2), text, font)
    left, top = max(0, min(x, picture.width - width - 2)), max(0, y - height - 2)
    pen.rectangle((left, top, left + width + 2, top + height + 2), colour)
    pen.text((left + 2, top + 1), text, "black", font)


def with_boxes(picture: Image.Image, boxes: Iterable[tuple[str, float, Box]]) -> Image.Image:
    drawn = picture.copy()
    for label, score, box in boxes:
        ImageDraw.Draw(drawn).rectangle(box, outline=_colour(label), width=max(2, max(drawn.size) // 300))
        _caption(drawn, box[0], box[1], f"{label} {score:.0%}", _colour(label))
    return drawn


def with_masks(picture: Image.Image, masks: list[tuple[str, Array]]) -> Image.Image:
    """Regions under half a percent of the picture get no caption, which would hide them."""
    pixels = np.array(picture)
    for number, (label, mask) in enumerate(masks):
        pixels[mask] = pixels[mask] // 2 + np.array(_colour(f"{label}{number}"), np.uint8) // 2
    drawn = Image.fromarray(pixels)
    for number, (label, mask) in enumerate(masks):
        if mask.mean() >= 0.005:
            rows, columns = np.nonzero(mask)
            y = rows[len(rows) // 2]
            in_row = columns[rows == y]
            _caption(drawn, in_row[len(in_row) // 2], y, label, _colour(f"{label}{number}"))
    return drawn
