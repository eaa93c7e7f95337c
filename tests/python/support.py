"""What the Python tests share."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import graphkiln

ROOT = Path(__file__).resolve().parents[2]
DRIVER = ROOT / "build" / "bin" / "graphkiln"
CASES = ROOT / "tests" / "cases"


def drive(*arguments, **options) -> subprocess.CompletedProcess:
    line = [DRIVER, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)


def driver_output(*arguments, **options) -> str:
    """The output of a command that must succeed."""
    done = drive(*arguments, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def assert_refused(done, code, *phrases):
    assert done.returncode == code, done.stderr
    assert done.stderr.startswith("graphkiln: error: ")
    assert done.stderr.count("graphkiln: error: ") == 1
    for phrase in phrases:
        assert phrase in done.stderr


def model_from_text(graph: str, opset: int = 18) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]>\n{graph}')


def write_case(folder: Path, model: onnx.ModelProto, *data_sets) -> Path:
    """A folder in ONNX's test-data layout, from pairs of input and output lists."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for number, (inputs, outputs) in enumerate(data_sets):
        (data_set := folder / f"test_data_set_{number}").mkdir()
        for kind, arrays in (("input", inputs), ("output", outputs)):
            for position, array in enumerate(arrays):
                onnx.save_tensor(onnx.numpy_helper.from_array(array), data_set / f"{kind}_{position}.pb")
    return folder


def compiled(model: onnx.ModelProto | Path, target: str, fp16: bool = False, **options) -> graphkiln.program:
    if isinstance(model, onnx.ModelProto):
        program = graphkiln.parse_onnx_buffer(model.SerializeToString(), **options)
    else:
        program = graphkiln.parse_onnx(model, **options)
    if fp16:
        graphkiln.quantize_fp16(program)
    program.compile(graphkiln.get_target(target))
    return program


def run(program: graphkiln.program, inputs: dict) -> list[np.ndarray]:
    return [np.array(output) for output in program.run(inputs)]


def oracle(model: onnx.ModelProto | Path) -> onnxruntime.InferenceSession:
    """ONNX Runtime with its optimisations off, since some of them change results."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def relative_rms(got: np.ndarray, want: np.ndarray) -> float:
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    return float(np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want.astype(np.float64)))


def with_node_names(model: onnx.ModelProto) -> onnx.ModelProto:
    """Names each node "make_" and its first output."""
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    return model


# On inputs of 100 the hidden layer reaches 4e5, which nothing in the graph's structure gives away.
OVERFLOWS = model_from_text("""
    overflows (float[4, 64] x) => (float[4, 64] y) {
        dims = Constant<value = int64[2] {64, 64}>()
        up = ConstantOfShape<value = float[1] {60}>(dims)
        down = ConstantOfShape<value = float[1] {0.001}>(dims)
        hidden = MatMul(x, up)
        active = Relu(hidden)
        y = MatMul(active, down)
    }""")
with_node_names(OVERFLOWS)
