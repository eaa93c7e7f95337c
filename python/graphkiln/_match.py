"""Matchers, for `graphkiln.match`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from ctypes import c_char_p, c_size_t
from dataclasses import dataclass

from . import _native
from ._errors import expect
from ._module import instruction_ref, instructions_in, module
from ._native import Handle


@dataclass(frozen=True, kw_only=True)
class result:
    """A match. `result["x"]` is the instruction that was bound as "x"."""

    root: instruction_ref
    bound: dict[str, instruction_ref]

    def __getitem__(self, name: str) -> instruction_ref:
        return self.bound[name]


class matcher:
    """A pattern. The functions of this module make them."""

    def __init__(self, _handle: Handle, /) -> None:
        self._handle = expect(Handle, _handle)

    def __call__(self, *parts: matcher) -> matcher:
        """A matcher that asks for `parts` too."""
        return _make("with", self._handle, *_array(parts))

    def bind(self, name: str) -> matcher:
        """Names the instruction. Where a name is bound twice, both must be the same instruction."""
        return _make("bind", self._handle, _native.encode(name))

    def match(self, ins: instruction_ref) -> result | None:
        """None if `ins` does not match, or has been replaced."""
        found = Handle("bindings", "matcher_match", self._handle, expect(instruction_ref, ins)._handle)
        if not found._as_parameter_:
            return None
        bound = {
            _native.decode(_native.ask(c_char_p, "bindings_get_name", found, c_size_t(index))): value
            for index, value in enumerate(instructions_in(found))
        }
        return result(root=ins, bound=bound)


def _make(function: str, *arguments: object) -> matcher:
    return matcher(Handle("matcher", f"matcher_{function}", *arguments))


def _array(parts: Iterable[matcher]) -> tuple[object, c_size_t]:
    return _native.handle_array([expect(matcher, part)._handle for part in parts])


def any() -> matcher:
    """Any instruction."""
    return _make("create_any")


def name(*names: str) -> matcher:
    """An instruction with one of these names, such as "add" or "@literal"."""
    return any_of(*(_make("create_name", _native.encode(text)) for text in names))


def used_once() -> matcher:
    """An instruction with one use. Being returned counts as a use."""
    return _make("create_used_once")


def standard_shape() -> matcher:
    """Anything but a view that reorders, repeats or skips elements."""
    return _make("create_standard_shape")


def args(*parts: matcher) -> matcher:
    """Exactly these inputs. Those of add, mul, min, max and equal match in either order."""
    return _make("create_args", *_array(parts))


def arg(index: int) -> matcher:
    """One input, as `arg(0)(name("relu"))`."""
    return _make("create_arg", c_size_t(_native.to_size(index)))


def either_arg(first: int, second: int) -> matcher:
    """As `either_arg(0, 1)(a, b)`: one of the two inputs matches `a`, and the other `b`."""
    return _make("create_either_arg", c_size_t(_native.to_size(first)), c_size_t(_native.to_size(second)))


def any_of(*parts: matcher) -> matcher:
    return _make("create_any_of", *_array(parts))


def all_of(*parts: matcher) -> matcher:
    return _make("create_all_of", *_array(parts))


def none_of(*parts: matcher) -> matcher:
    return _make("create_none_of", *_array(parts))


def rewrite(m: module, pattern: matcher, rule: Callable[[result], instruction_ref | None]) -> int:
    """Offers `rule` each match among the instructions that the module has now, inputs first.

    It gives the instruction to put in place of the root, or None to leave it. Returns how many were replaced.
    """
    count = 0
    for root in expect(module, m):
        found = pattern.match(root)
        replacement = None if found is None else rule(found)
        if replacement is not None and replacement != root:
            m.replace_instruction(root, replacement)
            count += 1
    return count
