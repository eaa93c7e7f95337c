"""Compiled programs that run on PyTorch's tensors."""

from __future__ import annotations

import contextlib
import math
import warnings
from array import array
from collections.abc import Sequence
from ctypes import c_size_t, c_void_p
from dataclasses import dataclass

import torch
from torch import Tensor
from torch._C._dynamo.guards import _empty_strided_cpu, _empty_strided_cuda  # type: ignore[attr-defined]
from torch.utils.dlpack import from_dlpack

from .. import _native
from .._argument import argument
from .._errors import InvalidInputError, UnsupportedError
from .._native import Handle
from .._program import get_target, quantize_bf16, quantize_fp16
from .describe import host_address, memory_order, parse
from .options import Options

Shapes = Sequence[list[int] | None]
"""Of results. One is None if data decides it."""


@dataclass(frozen=True)
class Layout:
    """How a program takes or gives a tensor."""

    dtype: torch.dtype
    device: torch.device
    order: list[int] | None
    """The axes from the outermost in memory to the innermost, unless they are in that order."""

    @classmethod
    def of(cls, tensor: Tensor) -> Layout:
        order = memory_order(tensor)
        return cls(tensor.dtype, tensor.device, None if order == sorted(order) else order)

    def dense(self, tensor: Tensor) -> Tensor:
        """With its axes in the order of memory. It is copied only if it has gaps or repeats.

        A complex tensor gains a last axis for its two parts.
        """
        tensor = (tensor.permute(self.order) if self.order else tensor).contiguous()
        return torch.view_as_real(tensor.resolve_conj()) if self.dtype.is_complex else tensor


@dataclass(frozen=True)
class Rehearsal:
    """A call that has been worked out but for its addresses. Each tensor's has a place in `numbers`."""

    numbers: array[int]
    span: tuple[c_void_p, c_size_t]
    inputs: list[int]
    results: list[tuple[int, tuple[int, ...], tuple[int, ...], torch.dtype]]


def _span(numbers: array[int]) -> tuple[c_void_p, c_size_t]:
    address, count = numbers.buffer_info()
    return c_void_p(address), c_size_t(count)


class Runner:
    """A program with the values of some inputs built in. It runs only while those live, unchanged."""

    def __init__(
        self,
        description: bytes,
        inputs: Sequence[tuple[Layout, Tensor | None]],
        outputs: Sequence[Layout],
        device: torch.device,
        options: Options,
    ) -> None:
        self._device = device
        self._gpu = device.index if device.type == "cuda" else None
        self._inputs = [(layout, layout.device == device) for layout, weight in inputs if weight is None]
        self._outputs = outputs
        self._watches_results = options.precision == "fp16"
        self._last_stream: tuple[int, torch.cuda.Stream] | None = None
        weights = [None if x is None else layout.dense(x.detach()).cpu() for layout, x in inputs]
        self._program = parse(description, [None, *weights], copies=False)
        # The program borrows its weights. Holding the caller's own would keep a dropped model alive.
        self._copies = [
            weight
            for weight, (_, given) in zip(weights, inputs, strict=True)
            if weight is not None
            and given is not None
            and weight.untyped_storage() is not given.untyped_storage()
        ]
        if options.precision in ("fp16", "bf16"):
            (quantize_fp16 if options.precision == "fp16" else quantize_bf16)(self._program)
        target = get_target("cpu") if self._gpu is None else get_target("gpu", device=self._gpu)
        self._program.compile(target, False, options.fast_math, options.exhaustive_tune)

    def stream(self) -> int | None:
        return None if self._gpu is None else torch._C._cuda_getCurrentRawStream(self._gpu)

    def is_idle(self) -> bool:
        """Whether a run would begin at once, on PyTorch's current device."""
        if self._gpu is None:
            return True
        if self._gpu != torch._C._cuda_getDevice():
            return False
        stream = torch._C._cuda_getCurrentRawStream(self._gpu)
        if self._last_stream is None or self._last_stream[0] != stream:
            self._last_stream = stream, torch.cuda.current_stream(self._gpu)  # Too slow for every call.
        # Asking a stream that is being captured would spoil the capture.
        return not torch._C._cuda_isCurrentStreamCapturing() and torch._C._CudaStreamBase.query(
            self._last_stream[1]
        )

    def forget_faults(self) -> None:
        """Waits for a run that nobody wanted, so that its bad index is not blamed on another."""
        with contextlib.suppress(InvalidInputError):
            self._program.finish()

    def rehearse(
        self, tensors: Sequence[Tensor], sizes: list[int], results: Sequence[Tensor]
    ) -> Rehearsal | None:
        """From a call whose shapes were known beforehand; or None if it had to convert a tensor."""
        numbers, inputs, made = array("q", (0, 0, *sizes)), [], []
        for (layout, is_here), tensor in zip(self._inputs, tensors, strict=True):
            ordered = tensor.permute(layout.order) if layout.order else tensor
            if layout.dtype.is_complex or not (is_here and ordered.is_contiguous()):
                return None
            inputs.append(len(numbers))
            numbers.extend((0, *ordered.shape))
        for result in results:
            if result.is_complex() or result.device != self._device:
                return None
            made.append((len(numbers), tuple(result.shape), result.stride(), result.dtype))
            numbers.extend((0, result.numel()))
        return Rehearsal(numbers, _span(numbers), inputs, made)

    def repeat(self, rehearsal: Rehearsal, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Quicker than a call, for tensors like the rehearsed ones, while it is idle."""
        allocate = _empty_strided_cpu if self._gpu is None else _empty_strided_cuda
        numbers, results = rehearsal.numbers, []
        for number, place in enumerate(rehearsal.inputs):
            numbers[place] = host_address(tensors[number])
        for place, shape, strides, dtype in rehearsal.results:
            results.append(allocate(shape, strides, dtype))
            numbers[place] = results[-1].data_ptr()
        self._launch(rehearsal.span, None)
        return results

    def _launch(self, span: tuple[c_void_p, c_size_t], made: object) -> None:
        _native.call("private_aten_run", made, self._program._handle, *span, c_void_p(self.stream()))

    def __call__(self, tensors: Sequence[Tensor], sizes: list[int], shapes: Shapes) -> list[Tensor]:
        """`sizes` are those of the parameter that carries symbols."""
        if self._gpu is not None and torch._C._cuda_isCurrentStreamCapturing():
            raise UnsupportedError(
                "a call cannot be captured in a CUDA graph, since later calls may move the program's memory. "
                "Call it directly: graphkiln launches it as one graph already"
            )
        device = self._device
        numbers = array("q", (0, 0, *sizes))
        held = []
        for (layout, is_here), tensor in zip(self._inputs, tensors, strict=True):
            if layout.order or layout.dtype.is_complex or not (is_here and tensor.is_contiguous()):
                tensor = layout.dense(tensor) if is_here else _upload(layout.dense(tensor), device)
                held.append(tensor)
            numbers.append(host_address(tensor))
            numbers.extend(tensor.shape)
        results = []
        for layout, shape in zip(self._outputs, shapes, strict=True):
            if shape is not None and layout.order:
                result = torch.empty_permuted(shape, layout.order, dtype=layout.dtype, device=device)
            else:
                result = torch.empty((0,) if shape is None else shape, dtype=layout.dtype, device=device)
            results.append(result)
            parts = 2 if layout.dtype.is_complex else 1
            numbers.extend((result.data_ptr(), 0 if shape is None else parts * math.prod(shape)))

        made = (c_void_p * len(results))() if None in shapes else None
        self._launch(_span(numbers), made)
        for place, layout in enumerate(self._outputs):
            if made and made[place]:
                (result_handle,) = Handle.adopt("argument", [made[place]])
                if shapes[place] is None:
                    results[place] = _taken(argument._holding(result_handle), layout)
            if layout.device != device:
                results[place] = results[place].to(layout.device)
        if self._watches_results:
            self._warn_of_overflow(results)
        return results

    def _warn_of_overflow(self, results: list[Tensor]) -> None:
        """Looking waits for a GPU, so there it is done only in the call that has just compiled."""
        is_finite = all(x.isfinite().all() for x in results if x.dtype == torch.float32)
        self._watches_results = is_finite and self._gpu is None
        if not is_finite:
            warnings.warn(
                "a result holds NaN or infinity. If it does not in fp32, half precision overflowed: use "
                'options={"precision": "bf16"}',
                RuntimeWarning,
                stacklevel=2,
            )


def _upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Filling does not wait for the stream, as a copy would."""
    if tensor.dim() == 0:
        return torch.full((), tensor.item(), dtype=tensor.dtype, device=device)
    return tensor.to(device)


def _taken(result: argument, layout: Layout) -> Tensor:
    """A copy, since the program may use the memory again."""
    tensor = from_dlpack(result)
    if layout.dtype.is_complex:
        tensor = torch.view_as_complex(tensor)
    if layout.order:
        tensor = tensor.permute([layout.order.index(axis) for axis in range(tensor.dim())])
    return tensor.clone()
