"""The `options` and `mode` of torch.compile."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

from .._errors import CompileWarning, InvalidInputError, UnsupportedError

_TUNING_MODES = ("max-autotune", "max-autotune-no-cudagraphs")


@dataclasses.dataclass(frozen=True)
class Options:
    fallback: bool = True
    freeze: bool = True
    precision: str | None = None
    fast_math: bool = True
    exhaustive_tune: bool = False

    @classmethod
    def read(cls, given: Mapping[str, Any] | None, mode: str | None) -> Options:
        if mode not in (None, "default", "reduce-overhead", *_TUNING_MODES):
            raise InvalidInputError(f"there is no mode {mode!r}")
        names = [field.name for field in dataclasses.fields(cls)]
        for name, value in (given or {}).items():
            if name not in names:
                raise InvalidInputError(f"there is no option {name!r}: graphkiln takes {', '.join(names)}")
            allowed = (None, "fp32", "fp16", "bf16") if name == "precision" else (True, False)
            if value not in allowed:
                raise InvalidInputError(f"the option {name!r} must be one of {allowed}, but is {value!r}")
        return dataclasses.replace(cls(exhaustive_tune=mode in _TUNING_MODES), **(given or {}))

    def report_fallback(self, what: str) -> None:
        if not self.fallback:
            raise UnsupportedError(f"fallback is off, but PyTorch would have to run {what}")
        warnings.warn(f"PyTorch runs {what}", CompileWarning, stacklevel=2)
