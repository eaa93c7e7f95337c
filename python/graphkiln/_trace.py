"""Looking at what each instruction of a run computes."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import CFUNCTYPE, c_char_p, c_int, c_size_t, c_void_p

from . import _native
from ._argument import argument, arguments_from_native
from ._errors import Error, InvalidInputError, expect
from ._native import Handle

_Callback = CFUNCTYPE(c_int, c_void_p, c_void_p)
_SUCCESS, _FAILURE = 0, 4


class trace_info:
    """One result of one instruction, as `program.run_trace` shows it. It may be kept.

    On `cpu` and `gpu` an instruction is a fused kernel.
    """

    def __init__(self, _borrowed: c_void_p, /) -> None:
        borrowed = expect(c_void_p, _borrowed)
        self._index: int = _native.ask(c_size_t, "trace_info_get_index", borrowed)
        self._name = _native.decode(_native.ask(c_char_p, "trace_info_get_name", borrowed))
        self._result = argument._made_by("argument_share", _native.borrow("trace_info_get_result", borrowed))
        self._nodes = [
            _native.decode(_native.ask(c_char_p, "trace_info_get_node", borrowed, c_size_t(i)))
            for i in range(_native.ask(c_size_t, "trace_info_get_nodes_size", borrowed))
        ]

    def get_index(self) -> int:
        return self._index

    def get_name(self) -> str:
        return self._name

    def get_result(self) -> argument:
        """A dense copy on the host."""
        return self._result

    def get_nodes(self) -> list[str]:
        """The names of the model's nodes that the instruction came from."""
        return self._nodes

    def __repr__(self) -> str:
        return f"@{self._index} = {self._name} -> {self._result.get_shape()}"


def run_trace(
    program: Handle, parameters: Handle, callback: Callable[[trace_info], object]
) -> list[argument]:
    if not callable(callback):
        raise InvalidInputError(f"expected a function of one trace_info, but got {callback!r}")
    raised: list[BaseException] = []

    def forward(info: int, _: int | None) -> int:
        try:
            callback(trace_info(c_void_p(info)))
        except BaseException as error:  # ctypes would print it and go on.
            raised.append(error)
            return _FAILURE
        return _SUCCESS

    try:
        results = Handle("arguments", "program_run_trace", program, parameters, _Callback(forward), None)
    except Error:
        if raised:
            raise raised.pop() from None
        raise
    return arguments_from_native(results)
