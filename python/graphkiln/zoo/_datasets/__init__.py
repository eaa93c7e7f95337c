"""Real inputs for models. Each other file here is a dataset of its name, with one subclass of Dataset."""

from __future__ import annotations

import importlib
import itertools
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, ClassVar

from ..._errors import FileError, InvalidInputError


@dataclass(frozen=True)
class Sample:
    """A picture or a recording is a file, or a file's bytes."""

    picture: Path | bytes | None = None
    recording: Path | bytes | None = None
    text: str | None = None
    question: str | None = None
    """About the text."""


class Dataset(ABC):
    """Reads a folder in the layout that the dataset's makers publish, or the hub's Parquet files."""

    hub_name: ClassVar[str]
    hub_files: ClassVar[str]
    """A pattern for the Parquet files of the split that is used."""
    layout: ClassVar[str]
    """What a folder should hold, for messages."""

    def __init__(self, source: str | Path | None = None) -> None:
        """From a folder, or a name on the hub."""
        self.source = str(source or self.hub_name)

    @abstractmethod
    def read_folder(self, folder: Path) -> Iterator[Sample]:
        """In the makers' layout, in a fixed order."""

    @abstractmethod
    def read_row(self, row: dict[str, Any]) -> Sample:
        """Of a Parquet file."""

    def _download(self) -> Iterator[Path]:
        """One file at a time, as the first usually holds enough."""
        import huggingface_hub

        from ...pipelines._hub import explain_refusal

        try:
            for name in sorted(huggingface_hub.list_repo_files(self.source, repo_type="dataset")):
                if PurePath(name).match(self.hub_files):
                    yield Path(huggingface_hub.hf_hub_download(self.source, name, repo_type="dataset"))
        except Exception as error:  # What an unreachable hub raises depends on its client's HTTP library.
            raise explain_refusal(self.source, error, "dataset") from error

    def _read_tables(self, files: Iterable[Path]) -> Iterator[Sample]:
        for file in files:
            from pyarrow import parquet

            for batch in parquet.ParquetFile(file).iter_batches(16):
                yield from map(self.read_row, batch.to_pylist())

    def _read(self) -> Iterator[Sample]:
        path = Path(self.source).expanduser()
        if path.is_file():
            raise FileError(f"{self.source!r} is a file: give the folder that holds {self.layout}")
        if not path.is_dir():
            return self._read_tables(self._download())
        tables = sorted(path.glob(self.hub_files)) or sorted(path.glob("*.parquet"))
        return self._read_tables(tables) if tables else self.read_folder(path)

    def take(self, count: int) -> list[Sample]:
        """The first samples, or all if there are fewer."""
        if count < 1:
            raise InvalidInputError(f"the number of samples must be 1 or more, not {count}")
        expected = f"expected {self.layout}, or {self.hub_files} as on the hub"
        try:
            samples = list(itertools.islice(self._read(), count))
        except FileError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise FileError(
                f"{self.source!r} is damaged, or is another dataset ({error!r}): {expected}"
            ) from error
        if not samples:
            raise FileError(f"found no samples in {self.source!r}: {expected}")
        return samples


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def find(name: str) -> type[Dataset]:
    if name not in names():
        raise InvalidInputError(f"there is no dataset {name!r}: choose one of {', '.join(names())}")
    module = importlib.import_module(f"{__name__}.{name}")
    kinds = (kind for kind in vars(module).values() if isinstance(kind, type) and issubclass(kind, Dataset))
    return next(kind for kind in kinds if kind.__module__ == module.__name__)
