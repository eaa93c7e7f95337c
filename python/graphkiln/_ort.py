"""Adding the execution provider to a session, for `graphkiln.ort`."""

from __future__ import annotations

import os
import threading
from typing import Any

from . import _native
from ._errors import InvalidInputError, UnavailableError
from ._program import get_target

PROVIDER_NAME = "GraphkilnExecutionProvider"

_OLDEST = (1, 24)
_PRECISIONS = ("fp32", "fp16", "bf16")
_registering = threading.Lock()


def library_path() -> str:
    """The plugin, for registering it with ONNX Runtime from another language."""
    return _native.built_file("lib/libgraphkiln_ort.so")


def add_provider(
    session_options: Any,
    target: str = "cpu",
    *,
    precision: str = "fp32",
    cache_dir: _native.FileName | None = None,
    fast_math: bool = True,
    exhaustive_tune: bool = False,
) -> None:
    """Makes sessions with these options run in graphkiln all that it supports.

    Pass no `providers` to the session: they would replace this one.

    `target` is "cpu", "gpu" or "gpu:N". A `precision` of "fp16" or "bf16" is as `quantize_fp16` or
    `quantize_bf16`; "fp32" leaves the model's types as they are. `cache_dir` holds compiled GPU kernels, in
    place of the usual folder. The other two are as in `program.compile`.
    """
    runtime = _import_runtime()
    if not isinstance(session_options, runtime.SessionOptions):
        raise InvalidInputError(f"expected an onnxruntime.SessionOptions, but got {session_options!r}")
    if precision not in _PRECISIONS:
        raise InvalidInputError(f"there is no precision {precision!r}: choose fp32, fp16 or bf16")
    # Were it left to the session to fail, ONNX Runtime would go on without the provider.
    get_target(target)
    if _has_provider(session_options):
        raise InvalidInputError("these session options have graphkiln's provider already: make new ones")
    options = {
        "target": target,
        "precision": precision,
        "fast_math": str(int(bool(fast_math))),
        "exhaustive_tune": str(int(bool(exhaustive_tune))),
    }
    if cache_dir is not None:
        options["cache_dir"] = os.path.abspath(os.fsdecode(cache_dir))
    session_options.add_provider_for_devices([_device(runtime)], options)


def _import_runtime() -> Any:
    advice = "pip install 'onnxruntime>={}.{}'".format(*_OLDEST)
    try:
        import onnxruntime
    except ImportError as error:
        raise UnavailableError(f"ONNX Runtime cannot be imported ({error}): {advice}") from error
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST:
        raise UnavailableError(f"ONNX Runtime {onnxruntime.__version__} is too old for graphkiln: {advice}")
    return onnxruntime


def _has_provider(session_options: Any) -> bool:
    try:
        session_options.get_session_config_entry(f"ep.{PROVIDER_NAME.lower()}.target")
    except RuntimeError:
        return False
    return True


def _device(runtime: Any) -> Any:
    """The provider's one device. The plugin is registered on first use."""

    def find() -> Any:
        return next((device for device in runtime.get_ep_devices() if device.ep_name == PROVIDER_NAME), None)

    with _registering:
        if find() is None:
            runtime.register_execution_provider_library(PROVIDER_NAME, library_path())
        return find()
