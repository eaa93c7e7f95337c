import functools

import onnx_checks
import pytest

import graphkiln


def require(target: str) -> str:
    try:
        graphkiln.get_target(target)
    except graphkiln.UnavailableError as error:
        if target != "gpu":
            raise
        pytest.skip(str(error))
    return target


@pytest.fixture(params=["ref", "cpu", "gpu"])
def target(request) -> str:
    """The name of each target. The GPU's tests skip where there is none."""
    return require(request.param)


@pytest.fixture
def check(target):
    """`onnx_checks.compare` on each target."""
    return functools.partial(onnx_checks.compare, target)


@pytest.fixture
def gpu() -> graphkiln.target:
    return graphkiln.get_target(require("gpu"))


@pytest.fixture
def no_gpu() -> None:
    try:
        graphkiln.get_target("gpu")
    except graphkiln.UnavailableError:
        return
    pytest.skip("this machine has a GPU")
