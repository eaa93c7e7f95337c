"""The development questions of SQuAD 1.1 or 2.0."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import Dataset, Sample


class Squad(Dataset):
    hub_name = "rajpurkar/squad"
    hub_files = "*/validation-*.parquet"
    layout = "dev-v1.1.json or dev-v2.0.json"

    def read_folder(self, folder: Path) -> Iterator[Sample]:
        for file in sorted(folder.glob("dev-v*.json")):
            for article in json.loads(file.read_bytes())["data"]:
                for paragraph in article["paragraphs"]:
                    yield from (self.read_row(paragraph | entry) for entry in paragraph["qas"])

    def read_row(self, row: dict[str, Any]) -> Sample:
        return Sample(text=row["context"], question=row["question"])
