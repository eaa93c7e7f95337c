"""Reading the user's files."""

from __future__ import annotations

import codecs
import os
import sys
from pathlib import Path

from .._errors import FileError, InvalidInputError


def read_bytes(source: str | os.PathLike[str] | bytes, kind: str) -> tuple[bytes, str]:
    """The contents, and what to call them in a message."""
    if isinstance(source, bytes):
        return source, f"the {kind}"
    if not isinstance(source, str | os.PathLike):
        raise InvalidInputError(f"expected a {kind} or its path, but got a {type(source).__name__}")
    name = os.fspath(source)
    try:
        return Path(name).expanduser().read_bytes(), repr(name)
    except OSError as error:
        remedy = "download it, and give its path" if "://" in name else "check the path"
        raise FileError(f"cannot read the {kind} {name!r} ({error.strerror}): {remedy}") from error


def read_text(path: str) -> str:
    """From standard input if the path is "-". Windows marks its UTF-8 and UTF-16."""
    data, name = (sys.stdin.buffer.read(), "standard input") if path == "-" else read_bytes(path, "text")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInputError(
            f"{name} is not UTF-8 text (see byte {error.start}): save it as UTF-8"
        ) from None


def check_text(text: object, what: str) -> str:
    """Python turns a command line's stray bytes into lone surrogates, which no tokenizer takes."""
    if not isinstance(text, str):
        raise InvalidInputError(f"expected {what} as a str, but got a {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InvalidInputError(
            f"{what} is not valid text at character {error.start}: give it as UTF-8"
        ) from None
    return text
