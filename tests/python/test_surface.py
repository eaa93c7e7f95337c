"""What has been released stays, and nothing becomes public by accident. See docs/stability.md."""

import re

import pytest
import surface

import graphkiln


@pytest.mark.parametrize("part", surface.PARTS)
def test_the_public_interface_is_the_listed_one(part):
    found, listed = set(surface.PARTS[part]()), surface.listed(part)
    assert sorted(listed - found) == [], "these were released, and must keep working"
    assert sorted(found - listed) == [], "make these private, or list them: python tests/python/surface.py"


def test_the_libraries_export_what_is_declared_and_what_is_named_private():
    calls = (re.match(r"(?!typedef).*?(graphkiln_\w+)\(", text) for text in surface.c_declarations())
    public = {
        name for name in surface.exported("libgraphkiln.so") if not name.startswith("graphkiln_private_")
    }
    assert public == {call[1] for call in calls if call}
    assert surface.exported("libgraphkiln_ort.so") == {"CreateEpFactories", "ReleaseEpFactory"}


def test_a_public_module_shows_only_what_it_exports():
    modules = list(surface.public_modules())
    names = {module.__name__ for module in modules}
    for module in modules:
        shown = {key for key in vars(module) if key[0] != "_" and f"{module.__name__}.{key}" not in names}
        assert shown <= set(getattr(module, "__all__", ())), module.__name__


@pytest.mark.parametrize(
    "kind",
    [
        graphkiln.program,
        graphkiln.instruction_ref,
        graphkiln.trace_info,
        graphkiln.Download,
        graphkiln.match.matcher,
    ],
)
def test_a_private_constructor_refuses_a_users_argument(kind):
    with pytest.raises(graphkiln.InvalidInputError):
        kind("model.onnx")
