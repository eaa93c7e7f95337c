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


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each device of PyTorch's, with no gradients, no compiled code, and no TF32 in the expected values."""
    import torch

    if request.param == "cuda":
        require("gpu")
        if not torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


@pytest.fixture
def compiles(monkeypatch) -> list[graphkiln.program]:
    """Every program that is compiled."""
    programs = []
    original = graphkiln.program.compile

    def record(program, *arguments):
        programs.append(program)
        original(program, *arguments)

    monkeypatch.setattr(graphkiln.program, "compile", record)
    return programs
