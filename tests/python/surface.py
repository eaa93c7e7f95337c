"""Lists graphkiln's public interface. Run it to add what is new to the lists in tests/surface.

A compatible change only adds entries: so each keyword, flag and attribute is an entry of its own.
"""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import io
import pkgutil
import re
import subprocess
from collections.abc import Callable, Iterator
from types import ModuleType

from support import ROOT, driver_output

import graphkiln
from graphkiln._serve import command as serve
from graphkiln._torch.options import Options as TorchOptions
from graphkiln.pipelines.__main__ import main as pipelines_main
from graphkiln.zoo.__main__ import main as zoo_main

LISTS = ROOT / "tests" / "surface"
INCLUDE = ROOT / "include"
PROTOCOLS = ("__array__", "__buffer__", "__call__", "__dlpack__", "__getitem__", "__iter__")


def exported(library: str) -> set[str]:
    line = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", ROOT / "build" / "lib" / library]
    return set(subprocess.check_output(line, text=True).split())


def c_declarations() -> list[str]:
    """Those of graphkiln.h, with macros expanded."""
    header = INCLUDE / "graphkiln" / "graphkiln.h"
    text = subprocess.check_output(["c++", "-E", "-P", f"-I{INCLUDE}", "-x", "c++", header], text=True)
    text = re.sub(r'(?m)^\s*#.*$|extern "C" \{', "", text)
    return [" ".join(part.split()).lstrip("} ") for part in text.split(";") if "graphkiln_" in part]


def c() -> Iterator[str]:
    for declaration in c_declarations():
        if enumerators := re.fullmatch(r"typedef enum \{(.*)\} (\w+)", declaration):
            value = -1
            for name, given in re.findall(r"(\w+)(?: = (\d+))?", enumerators[1]):
                value = int(given) if given else value + 1
                yield f"{enumerators[2]} {name} = {value}"
        else:
            without_names = re.sub(r" \w+(?=[,)])", "", declaration)
            yield without_names.replace("( ", "(")


def cpp() -> Iterator[str]:
    """Names only. It goes by the indentation that clang-format gives."""
    for path in sorted((INCLUDE / "graphkiln" / "cpp").glob("*.hpp")):
        text = re.sub(r"(?s)namespace detail \{.*?\}  // namespace detail", "", path.read_text())
        text = re.sub(r"(?m)^ *(?:template <|virtual ~).*$", "", text)
        text = re.sub(r"(?ms)^ (?:private|protected):.*?^\};", "};", text)
        scope = ["graphkiln"]
        for line in re.sub(r"\s*//(?! namespace).*", "", text).splitlines():
            if line in ("};", "}  // namespace match"):
                scope.pop()
            elif line == "namespace match {":
                scope.append("match")
            elif kind := re.match(r"(?:struct|class|using) (\w+)", line):
                yield "::".join([*scope, kind[1]])
                scope += [kind[1]] if line.endswith("{") else []
            elif re.match(r"  \w" if scope[-1] not in ("graphkiln", "match") else r"\w", line) and (
                member := re.search(r"(?<= )(operator(?:\(\)| bool|[^ (]+)|\w+)(?:\(| =|;$)", line)
            ):
                yield "::".join([*scope, member[1]])


def public_modules(package: ModuleType = graphkiln) -> Iterator[ModuleType]:
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def _function(name: str, function: Callable[..., object]) -> Iterator[str]:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self" and (parameter.name[0] != "_" or parameter.default is parameter.empty)
    ]
    if any(parameter.name[0] == "_" for parameter in parameters):
        return  # Only graphkiln calls such a constructor.
    keywords = [parameter for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
    yield f"{name}{inspect.Signature([parameter for parameter in parameters if parameter not in keywords])}"
    yield from (f"{name}(*, {keyword})" for keyword in keywords)


def _class(name: str, kind: type) -> Iterator[str]:
    bases = (base.__name__ for base in kind.__bases__ if base is not object)
    yield f"class {name}"
    yield from (f"class {name}({base})" for base in bases if not base.startswith("_"))
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in kind)
        return
    if issubclass(kind, BaseException):
        return
    is_record = dataclasses.is_dataclass(kind)
    if is_record:
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind) if field.name[0] != "_")
    if kind.__init__ is not object.__init__ and not (is_record and kind.__dataclass_params__.init):
        yield from _function(name, kind.__init__)
    for key in dir(kind):
        if key[0] != "_" or (key in PROTOCOLS and key in vars(kind)):
            yield from _value(f"{name}.{key}", getattr(kind, key))


def _value(name: str, value: object) -> Iterator[str]:
    if inspect.isclass(value):
        yield from _class(name, value)
    elif inspect.isroutine(value):
        yield from _function(name, value)
    else:
        yield f"{name} = {value!r}" if isinstance(value, str) else name


def python() -> Iterator[str]:
    for module in public_modules():
        yield module.__name__
        for name in getattr(module, "__all__", ()):
            yield from _value(f"{module.__name__}.{name}", getattr(module, name))
    for field in dataclasses.fields(TorchOptions):
        yield f"torch.compile(options={{{field.name!r}: {field.default!r}}})"


def _help_of(main: Callable[[list[str]], object]) -> Callable[..., str]:
    def ask(*words: str) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            main(list(words))
        return text.getvalue()

    return ask


def _flags(command: str, text: str) -> Iterator[str]:
    yield command
    for spellings in re.findall(r"(?m)^  (-[\w-]+(?:(?: [A-Z]+)?, ?-[\w-]+)*)", text):
        yield from (f"{command} {flag}" for flag in re.findall(r"-[\w-]+", spellings))


def commands() -> Iterator[str]:
    for program, ask, pattern in (
        ("graphkiln", driver_output, r"(?m)^  ([a-z]+)(?:, ([a-z]+))?  "),
        ("python -m graphkiln.pipelines", _help_of(pipelines_main), r"(?m)^    ([a-z]+)()(?:  |$)"),
        ("python -m graphkiln.zoo", _help_of(zoo_main), r"(?m)^    ([a-z]+)()(?:  |$)"),
    ):
        yield from _flags(program, overview := ask("--help"))
        for name, alias in re.findall(pattern, overview):
            text = _help_of(serve._parse)("--help") if name == "serve" else ask(name, "--help")
            yield from _flags(f"{program} {name}", text)
            yield from [f"{program} {alias}"] if alias else []


def environment() -> Iterator[str]:
    for folder in ("src", "tools", "python"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".cpp", ".h", ".py"):
                yield from re.findall(r'"((?:GRAPHKILN|MIGRAPHX)_[A-Z_]+)"', path.read_text())


def http() -> Iterator[str]:
    from graphkiln._serve.front import Front

    for route in Front("model", None, None, None, None).application().routes:
        yield from (f"{method} {route.path}" for method in route.methods)


def operators() -> Iterator[str]:
    for name in driver_output("op").split():
        if not name.startswith("graphkiln::"):
            yield name
            yield from (f"{name}({key}={value!r})" for key, value in graphkiln.op(name).values().items())


PARTS = {part.__name__: part for part in (c, cpp, python, commands, environment, http, operators)}


def listed(part: str) -> set[str]:
    return set((LISTS / f"{part}.txt").read_text().splitlines())


if __name__ == "__main__":
    for name, find in PARTS.items():
        (LISTS / f"{name}.txt").write_text("".join(f"{x}\n" for x in sorted(listed(name) | set(find()))))
