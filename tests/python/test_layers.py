"""Each folder includes only its own headers and those of the layers below it."""

import re

from support import ROOT

# Lowest first. Folders on one line may include each other.
LAYERS = [
    ["base"],
    ["sym"],
    ["ir"],
    ["ops", "ref"],
    ["import"],
    ["passes"],
    ["kir"],
    ["runtime"],
    ["saved"],
    ["quantize"],
    ["targets/cpu"],
    ["targets/gpu"],
    ["targets/cuda"],
    ["targets/hip"],
    ["targets/vendors"],
    ["api"],
    ["ort"],
]
LEVEL = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}
# Neither side of these knows the other.
APART = [
    {"targets/cuda", "targets/hip"},
    {"import", "passes"},
    {"import", "kir"},
    {"import", "runtime"},
    {"targets/cpu", "targets/gpu"},
]


def folder_of(path: str) -> str | None:
    return next((folder for folder in LEVEL if path.startswith(folder + "/")), None)


def includes():
    """The file, its folder, and the folder of each header that it includes."""
    for path in (ROOT / "src").rglob("*"):
        if path.suffix in (".h", ".cpp"):
            name = path.relative_to(ROOT / "src").as_posix()
            assert folder_of(name), f"{name} is in no layer"
            for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
                if folder_of(header):
                    yield name, folder_of(name), folder_of(header)


def test_no_folder_includes_a_higher_one():
    edges = list(includes())
    assert {own for _, own, _ in edges} == set(LEVEL)
    assert [
        (name, other) for name, own, other in edges if LEVEL[other] > LEVEL[own] or {own, other} in APART
    ] == []
