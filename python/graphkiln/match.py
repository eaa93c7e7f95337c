"""Patterns over instructions, and rewriting with them.

biased = match.name("add")(match.args(match.name("@literal").bind("bias"), match.any()))
"""

from ._match import (
    all_of,
    any,
    any_of,
    arg,
    args,
    either_arg,
    matcher,
    name,
    none_of,
    result,
    rewrite,
    standard_shape,
    used_once,
)

__all__ = [
    "all_of",
    "any",
    "any_of",
    "arg",
    "args",
    "either_arg",
    "matcher",
    "name",
    "none_of",
    "result",
    "rewrite",
    "standard_shape",
    "used_once",
]
