"""Building and editing programs. An edit that fails changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from ctypes import c_size_t, c_void_p

from . import _native
from ._argument import argument
from ._errors import expect
from ._native import Handle
from ._op import macro, op
from ._shape import shape, shape_from_native, shape_with_ranges_to_native

_Shape = shape
_Op = op
_Macro = macro


class instruction_ref:
    """An instruction of a module. Two are equal if they refer to the same one."""

    def __init__(self, _handle: Handle, /) -> None:
        self._handle = expect(Handle, _handle)
        self._id = _native.ask(c_size_t, "instruction_get_id", _handle)

    def shape(self) -> _Shape:
        """Of its result, or of the first part of a tuple."""
        return shape_from_native(Handle("shape", "instruction_get_shape", self._handle))

    def op(self) -> _Op:
        return _Op._holding(Handle("operation", "instruction_get_operation", self._handle))

    def name(self) -> str:
        """That of its operator, or "@param", "@literal" or "@return"."""
        return self.op().name()

    def inputs(self) -> list[instruction_ref]:
        return instructions_in(Handle("instructions", "instruction_get_inputs", self._handle))

    def outputs(self) -> list[instruction_ref]:
        """The instructions that use it."""
        return instructions_in(Handle("instructions", "instruction_get_outputs", self._handle))

    def get_literal(self) -> argument:
        """A copy of the value of a "@literal"."""
        return argument._made_by("instruction_get_literal", self._handle)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, instruction_ref) and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        return f"{self.name()} -> {self.shape()}"


def instructions_in(handles: Handle) -> list[instruction_ref]:
    return [instruction_ref(Handle("instruction", "instruction_share", handle)) for handle in handles]


def _to_native(args: Iterable[instruction_ref]) -> Handle:
    handles = [expect(instruction_ref, arg)._handle for arg in expect(Iterable, args)]  # type: ignore[type-abstract]
    return _native.new("instructions", *_native.handle_array(handles))


class module:
    """A list of instructions. Get one from `program.get_main_module` or `program.create_module`.

    An edit leaves the program uncompiled. One thread at a time may use the modules of a program.
    """

    def __init__(self, _pointer: c_void_p, _on_edit: Callable[[], None], /) -> None:
        """`_on_edit` is a method of the program, and so keeps it alive."""
        self._pointer = _pointer
        self._on_edit = _on_edit

    def _add(self, function: str, *arguments: object) -> instruction_ref:
        added = instruction_ref(Handle("instruction", f"module_{function}", self._pointer, *arguments))
        self._on_edit()
        return added

    def _insert(
        self,
        before: instruction_ref | None,
        operation: Handle,
        args: Iterable[instruction_ref],
        mod_args: Iterable[module],
    ) -> instruction_ref:
        pointers = [expect(module, body)._pointer for body in mod_args]
        bodies = _native.new("modules", (c_void_p * len(pointers))(*pointers), c_size_t(len(pointers)))
        place = None if before is None else expect(instruction_ref, before)._handle
        return self._add("insert_instruction", place, operation, _to_native(args), bodies)

    def add_parameter(self, name: str, shape: _Shape) -> instruction_ref:
        """Dynamic dimensions that have one name, here or in other parameters, have one size."""
        return self._add(
            "add_parameter", _native.encode(name), shape_with_ranges_to_native(expect(_Shape, shape))
        )

    def add_literal(self, data: object) -> instruction_ref:
        """Copies an argument or an array."""
        value = argument(data.__array__() if isinstance(data, argument) else data)
        if value.on_device():
            return self.add_literal(value)
        return self._add(
            "add_literal", shape_with_ranges_to_native(value.get_shape()), c_void_p(value.data_ptr())
        )

    def add_instruction(
        self, op: _Op, args: Iterable[instruction_ref], mod_args: Iterable[module] = ()
    ) -> instruction_ref:
        """`mod_args` are the bodies of an operator such as "if". Operands that do not fit are refused."""
        return self._insert(None, expect(_Op, op)._handle, args, mod_args)

    def insert_instruction(
        self, ins: instruction_ref, op: _Op, args: Iterable[instruction_ref], mod_args: Iterable[module] = ()
    ) -> instruction_ref:
        """As `add_instruction`, before `ins`."""
        return self._insert(ins, expect(_Op, op)._handle, args, mod_args)

    def add_macro(
        self, macro: _Macro, args: Iterable[instruction_ref], mod_args: Iterable[module] = ()
    ) -> list[instruction_ref]:
        """Gives the macro's results."""
        return [self._insert(None, expect(_Macro, macro)._handle, args, mod_args)]

    def insert_macro(
        self,
        ins: instruction_ref,
        macro: _Macro,
        args: Iterable[instruction_ref],
        mod_args: Iterable[module] = (),
    ) -> list[instruction_ref]:
        """As `add_macro`, before `ins`."""
        return [self._insert(ins, expect(_Macro, macro)._handle, args, mod_args)]

    def add_return(self, args: Iterable[instruction_ref]) -> instruction_ref:
        """Sets the outputs. A module with no return gives its last instruction."""
        return self._add("add_return", _to_native(args))

    def replace_return(self, args: Iterable[instruction_ref]) -> instruction_ref:
        """Sets other outputs. One that stays keeps its name."""
        return self.add_return(args)

    def replace_instruction(self, ins: instruction_ref, replacement: instruction_ref) -> None:
        """Redirects the uses of `ins`, but those that `replacement` is computed from.

        Both must have the same type and lengths. What this leaves unused is removed.
        """
        handles = (expect(instruction_ref, x)._handle for x in (ins, replacement))
        _native.call("module_replace_instruction", self._pointer, *handles)
        self._on_edit()

    def __iter__(self) -> Iterator[instruction_ref]:
        """The instructions that it has now, each after those that it uses."""
        return iter(instructions_in(Handle("instructions", "module_get_instructions", self._pointer)))

    def print(self) -> None:
        print(self)

    def __repr__(self) -> str:
        return _native.ask_text("module_to_text", self._pointer)
