"""Saying how to install the libraries that the pipelines and the zoo need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import UnavailableError


@contextmanager
def needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnavailableError(
            f"this needs the package {error.name}, which comes with: pip install 'graphkiln[pipelines]'"
        ) from error
