"""The clean test recordings of LibriSpeech."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import Dataset, Sample


class LibriSpeech(Dataset):
    hub_name = "openslr/librispeech_asr"
    hub_files = "clean/test/*.parquet"
    layout = "test-clean/SPEAKER/CHAPTER/ with *.flac and *.trans.txt"

    def read_folder(self, folder: Path) -> Iterator[Sample]:
        """Any split will do if test-clean is not there."""
        split = next(filter(Path.is_dir, (folder / "LibriSpeech/test-clean", folder / "test-clean")), folder)
        for listing in sorted(split.rglob("[!.]*.trans.txt")):
            for line in filter(str.strip, listing.read_text("utf-8-sig").splitlines()):
                name, _, words = line.partition(" ")
                yield Sample(recording=listing.with_name(f"{name}.flac"), text=words)

    def read_row(self, row: dict[str, Any]) -> Sample:
        return Sample(recording=row["audio"]["bytes"], text=row["text"])
