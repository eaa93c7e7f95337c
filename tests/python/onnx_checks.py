"""Runs a few nodes, written as text, beside ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
from support import compiled, oracle, run


def make_model(inputs: str, body: str, opset: int, outputs: str, constants: str) -> onnx.ModelProto:
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => () <{constants}> {{ {body} }}")
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs.split()))
    return model


def random_input(info: onnx.ValueInfoProto, sizes: dict, generator: np.random.Generator) -> np.ndarray:
    tensor = info.type.tensor_type
    shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if info.name in sizes:
        return np.array(sizes[info.name], dtype)
    return np.asarray(
        generator.normal(size=shape) if dtype.kind == "f" else generator.integers(0, 2, shape), dtype
    )


def compare(target, inputs, body, all_sizes, opset=19, outputs="y", constants=""):
    """Compiles once, and compares at each set of sizes. A set may also give the values of inputs."""
    model = make_model(inputs, body, opset, outputs, constants)
    program, session = compiled(model, target), oracle(model)
    generator = np.random.default_rng(0)
    for sizes in all_sizes:
        feed = {info.name: random_input(info, sizes, generator) for info in model.graph.input}
        for got, want in zip(run(program, feed), session.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, 1e-3, 1e-4, strict=True, err_msg=f"{body} at {sizes}")
