"""A model's folder, and the cache of its ONNX exports."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers

from .._errors import Error, FileError, InvalidModelError, UnsupportedError
from . import _hub
from ._progress import activity

if TYPE_CHECKING:
    from ._export import Recipe

_EXPORT_VERSION = 1  # Raise it when a recipe changes, so that older exports are not used.


def cache_root() -> Path:
    """Beside the compiled kernels."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graphkiln"
    return Path(os.environ.get("GRAPHKILN_CACHE") or default) / "models"


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def _no_remarks() -> Iterator[None]:
    """transformers would list each weight that it did not need. Those that are missing get an error here."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)


class ModelFolder:
    """Gives a model's networks as ONNX files, and the libraries' objects for the rest of it.

    The exports of one model lie in one folder with copies of its settings, so that folder is a model too.
    """

    def __init__(self, model: str | Path, purpose: str) -> None:
        self.name = str(model)
        self.source = _hub.locate(model)
        self._purpose = purpose
        self._files = self._list_files()
        self.path = self.source
        """Where the ONNX files are."""

    def _list_files(self) -> list[Path]:
        """The settings and weights, relative to the source."""
        folders = [self.source]
        if (self.source / "model_index.json").is_file():
            folders += sorted(path for path in self.source.iterdir() if path.is_dir())
        files = []
        for folder in folders:
            names = sorted(path.name for path in folder.iterdir() if path.is_file())
            names = [name for name in names if name.endswith(_hub.SETTINGS)] + _hub.weight_files(names)
            files += [(folder / name).relative_to(self.source) for name in names]
        return files

    def _weights(self, component: str) -> list[str]:
        return _hub.weight_files(file.name for file in self._files if file.parent == Path(component))

    def _cache_entry(self) -> Path:
        """Named by the state of every file that an export depends on. Notes and prompts are not such."""
        states = []
        for file in self._files:
            if file.suffix != ".txt" or file.stem in ("merges", "vocab"):
                status = (self.source / file).stat()
                states.append((str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        key = json.dumps([_EXPORT_VERSION, self._purpose, str(self.source), states])
        label = re.sub(r"[^\w.-]", "_", Path(self.name).name, flags=re.ASCII).strip(".")[:60] or "model"
        return cache_root() / f"{label}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    def settings(self, file: str) -> dict[str, Any]:
        """The contents of a JSON file."""
        try:
            contents = json.loads((self.source / file).read_bytes())
        except FileNotFoundError:
            raise FileError(
                f"{self.name!r} has no {file}, so it is not a model for `{self._purpose}`. "
                "Give a hub name, or a folder written by save_pretrained() or exported to ONNX from one"
            ) from None
        except ValueError as error:
            raise InvalidModelError(f"{file} of {self.name!r} is not valid JSON: {error}") from None
        if not isinstance(contents, dict):
            raise InvalidModelError(f"{file} of {self.name!r} is not a JSON object")
        return contents

    def config(self) -> Any:
        """Of a transformers model."""
        self.settings("config.json")
        return self.load(transformers.AutoConfig)

    def generation_config(self) -> Any:
        if (self.source / "generation_config.json").is_file():
            return self.load(transformers.GenerationConfig)
        return transformers.GenerationConfig.from_model_config(self.config())

    def load(self, kind: Any, component: str = "", **options: Any) -> Any:
        """`kind.from_pretrained`, which never runs code that comes with the model."""
        if kind.__name__.startswith("Auto") and kind.__module__.startswith("transformers"):
            options["trust_remote_code"] = False
        try:
            with _no_remarks():
                return kind.from_pretrained(self.source / component, local_files_only=True, **options)
        except Exception as error:
            if "trust_remote_code" in str(error):
                raise UnsupportedError(
                    f"{self.name!r} needs its own Python code, which graphkiln does not run. "
                    "Export it to ONNX yourself, and give that folder"
                ) from error
            raise InvalidModelError(
                f"{self.name!r} is not a model for `{self._purpose}`, or its files are damaged: "
                f"{kind.__name__} could not read it ({first_line(error)})"
            ) from error

    def tokenizer(self, component: str = "", kind: Any = transformers.AutoTokenizer) -> Any:
        """Without its files, transformers would make one that knows no words."""
        tokenizer = self.load(kind, component)
        names = [*tokenizer.vocab_files_names.values()]
        if names and not any(
            (self.source / component / name).is_file() for name in ("tokenizer.json", *names)
        ):
            raise FileError(
                f"{self.name!r} has no {Path(component, 'tokenizer.json')}: save the tokenizer there too, "
                "with its save_pretrained()"
            )
        return tokenizer

    def load_module(self, kind: Any, component: str = "") -> Any:
        """A PyTorch model with its weights, all of which must be there."""
        options: dict[str, Any] = {"output_loading_info": True}
        if ".fp16" in self._weights(component)[0]:
            options["variant"] = "fp16"
            if kind.__module__.startswith("diffusers.models"):  # These would be widened.
                options["dtype"] = torch.float16
        module, report = self.load(kind, component, **options)
        if missing := sorted(key for key in report["missing_keys"] if "num_batches_tracked" not in key):
            raise InvalidModelError(
                f"{self.name!r} has no weights for {', '.join(missing[:3])}: "
                f"choose a model that was trained for `{self._purpose}`"
            )
        return module.eval()

    def find(self, names: Sequence[str]) -> Path | None:
        """The first of these ONNX files that came with the model."""
        paths = (folder / name for name in names for folder in (self.source, self.source / "onnx"))
        return next((path for path in paths if path.is_file()), None)

    def has_weights(self, component: str = "") -> bool:
        return bool(self._weights(component))

    def network(self, names: Sequence[str], recipe: Callable[[], Recipe], component: str = "") -> Path:
        """An ONNX file. If the component has PyTorch weights, it is their export under the first name."""
        if not self.has_weights(component):
            return self._given(names)
        self.path = self._cache_entry()
        path = self.path / names[0]
        if not path.is_file():
            try:
                # A process that comes second waits, and then finds the export done.
                with _locked(self.path / ".lock"):
                    if not path.is_file():
                        self._export(recipe, path)
            except OSError as error:
                if isinstance(error, Error):
                    raise
                raise FileError(
                    f"cannot write the export of {self.name!r} to {self.path} ({error}): "
                    "make room, or set GRAPHKILN_CACHE to another folder"
                ) from error
        return path

    def _given(self, names: Sequence[str]) -> Path:
        if path := self.find(names):
            return path
        alone = [*self.source.glob("*.onnx"), *self.source.glob("onnx/*.onnx")]
        if "model.onnx" in names and len(alone) == 1:
            return alone[0]
        raise FileError(
            f"{self.name!r} has neither PyTorch weights nor {' or '.join(names)}. "
            "If it is a download that was cut short, fetch it again"
        )

    def _export(self, recipe: Callable[[], Recipe], path: Path) -> None:
        """The graph appears last and at once, so an export that is cut short is never used."""
        from . import _export

        draft = self.path / ".unfinished"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            draft.mkdir()
            with activity(f"Exporting {path.relative_to(self.path)} of {self.name} to {self.path}"):
                _export.save(_export.export(recipe(), self.name), draft / path.name)
            for file in self._files:
                copy = self.path / file
                if file.name.endswith(_hub.SETTINGS) and ".index." not in file.name and not copy.exists():
                    copy.parent.mkdir(exist_ok=True)
                    shutil.copyfile(self.source / file, draft / "copy")
                    os.replace(draft / "copy", copy)
            path.parent.mkdir(exist_ok=True)
            for file in sorted(draft.iterdir(), key=lambda file: file.name == path.name):
                os.replace(file, path.parent / file.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
