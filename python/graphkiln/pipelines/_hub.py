"""Finding a model's files, in a local folder or on the Hugging Face hub."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import huggingface_hub
from huggingface_hub import errors

from .._errors import FileError

SETTINGS = (".json", ".txt", ".model", ".jinja", ".tiktoken")
"""The suffixes of configurations and tokenizers."""

_STEM = r"(model|pytorch_model|diffusion_pytorch_model)"
_SHARD = r"(-\d+-of-\d+)?"
# The best first. Pickled weights are read by PyTorch's restricted loader, which runs no code.
_WEIGHTS = [
    re.compile(rf"{_STEM}{variant}{_SHARD}\.{suffix}")
    for suffix in ("safetensors", "bin")
    for variant in ("", r"\.fp16")
]


def weight_files(names: Iterable[str]) -> list[str]:
    """Among the names in one folder, those of its best set of PyTorch weights."""
    names = list(names)
    return next(filter(None, ([name for name in names if form.fullmatch(name)] for form in _WEIGHTS)), [])


def needed_files(listing: Iterable[str], components: Iterable[str]) -> list[str]:
    """A repository often holds the same weights in several formats. This picks one for each component."""
    paths = [PurePosixPath(name) for name in listing]
    components = list(components)
    chosen = [path for path in paths if path.suffix in SETTINGS and str(path.parent) in (".", *components)]
    for folder in map(PurePosixPath, components or ["."]):
        weights = weight_files(path.name for path in paths if path.parent == folder)
        exported = [path for path in paths if path.parent in (folder, folder / "onnx") and _is_onnx(path)]
        chosen += [folder / name for name in weights] or exported
    return [str(path) for path in chosen]


def _is_onnx(path: PurePosixPath) -> bool:
    variant = re.search(r"_(b?fp16|u?int8|q\d\w*|bnb4|quantized)\.onnx", path.name)
    return (".onnx" in path.name or path.name == "weights.pb") and not variant


def _download(name: str) -> str:
    try:
        listing = [file.rfilename for file in huggingface_hub.model_info(name).siblings or []]
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise
    except Exception as error:  # What an unreachable hub raises depends on its client's HTTP library.
        try:
            return _cached_snapshot(name)
        except FileNotFoundError:
            raise error from None
    components = []
    if "model_index.json" in listing:
        index = json.loads(Path(huggingface_hub.hf_hub_download(name, "model_index.json")).read_bytes())
        components = [*index, "vae_decoder"]
    else:
        # Of a gated repository only the listing is open, and a snapshot would hide the refusal.
        huggingface_hub.hf_hub_download(name, "config.json")
    return str(huggingface_hub.snapshot_download(name, allow_patterns=needed_files(listing, components)))


def _cached_snapshot(name: str) -> str:
    for file in ("model_index.json", "config.json"):
        if isinstance(path := huggingface_hub.try_to_load_from_cache(name, file), str):
            return str(Path(path).parent)
    raise FileNotFoundError(name)


def explain_refusal(name: str, error: Exception, kind: str = "model") -> FileError:
    """The error for a repository that could not be fetched, with what to do about it."""
    page = f"https://huggingface.co/{'' if kind == 'model' else 'datasets/'}{name}"
    sign_in = "sign in with `hf auth login` or set HF_TOKEN"
    if isinstance(error, errors.GatedRepoError):
        return FileError(f"the {kind} {name!r} is gated: accept its terms at {page}, then {sign_in}")
    if isinstance(error, errors.HFValidationError):
        return FileError(f"there is no folder {name!r}, and it is not a hub name such as OWNER/NAME")
    if isinstance(error, errors.RepositoryNotFoundError):
        return FileError(
            f"{name!r} is neither a folder nor a {kind} on the hub: check the spelling. "
            f"If it is private or gated, {sign_in}"
        )
    reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
    return FileError(
        f"{name!r} is not a folder, and could not be fetched from the hub ({reason}). Check the spelling and "
        f"the connection, or give a local folder. If the {kind} is private or gated, accept its terms at "
        f"{page}, then {sign_in}"
    )


def locate(model: str | Path) -> Path:
    """The folder of a model, which is downloaded if it is on the hub."""
    path = Path(model).expanduser()
    if path.is_dir() and str(model):
        return path.resolve()
    if path.is_file():
        raise FileError(
            f"{str(model)!r} is a file: give the folder that holds the model with its configuration"
        )
    try:
        return Path(_download(str(model)))
    except Exception as error:
        raise explain_refusal(str(model), error) from error
