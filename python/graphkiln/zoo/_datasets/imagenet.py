"""The validation photographs of ImageNet (ILSVRC 2012)."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from . import Dataset, Sample


def _photographs(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".jpeg", ".jpg"))


class ImageNet(Dataset):
    hub_name = "ILSVRC/imagenet-1k"
    hub_files = "data/validation-*.parquet"
    layout = "val/*.JPEG or val/CLASS/*.JPEG"

    def read_folder(self, folder: Path) -> Iterator[Sample]:
        """The classes take turns, so that a few samples are varied."""
        splits = (folder / name for name in ("val", "ILSVRC2012_img_val", "ILSVRC/Data/CLS-LOC/val"))
        split = next(filter(Path.is_dir, splits), folder)
        groups = [_photographs(group) for group in (split, *sorted(split.glob("n[0-9]*")))]
        return (Sample(picture=path) for path in chain.from_iterable(zip_longest(*groups)) if path)

    def read_row(self, row: dict[str, Any]) -> Sample:
        return Sample(picture=row["image"]["bytes"])
