"""The models of tests/cases, on every target."""

import numpy as np
import onnx
import pytest
from support import CASES, compiled, driver_output, relative_rms, run

pytestmark = pytest.mark.filterwarnings("ignore:.* runs on the host:graphkiln.CompileWarning")

ALL = sorted(path.parent.name for path in CASES.glob("*/model.onnx"))
HALF = [name for name in ALL if name.startswith("fp16_")]


def read_tensors(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{i}.pb")) for i in range(count)]


def results(case, target, fp16=False):
    """Each output of each data set beside its expected value, all from one compiled program."""
    program = compiled(CASES / case / "model.onnx", target, fp16)
    folders = sorted((CASES / case).glob("test_data_set_*"))
    assert folders
    for folder in folders:
        inputs = dict(zip(program.get_parameter_names(), read_tensors(folder, "input"), strict=True))
        yield from zip(run(program, inputs), read_tensors(folder, "output"), strict=True)


@pytest.mark.parametrize("case", ALL)
def test_in_fp32(case, target):
    for got, want in results(case, target):
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4, strict=True)


@pytest.mark.parametrize("case", HALF)
def test_in_fp16(case, target):
    for got, want in results(case, target, fp16=True):
        assert relative_rms(got, want) < 1e-2


@pytest.mark.parametrize("case", ALL)
def test_through_the_driver(case, target):
    output = driver_output("verify", CASES / case, f"--{target}")
    assert output.count("against its expected outputs") == len(list((CASES / case).glob("test_data_set_*")))


@pytest.mark.parametrize("case", ALL)
def test_generated_inputs_are_legal(case):
    assert "generated inputs: ran" in driver_output("run", CASES / case / "model.onnx", "--cpu")
