"""Models that ONNX Runtime's tools quantized run on the narrow kernels, and give its results."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from quantizable import IMAGES, TOKENS, UNSEEN_IMAGE, UNSEEN_TOKENS, convnet, transformer, with_weights
from support import compiled, driver_output, oracle, relative_rms, run, write_case


class Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.sets = iter([inputs])

    def get_next(self):
        return next(self.sets, None)


def check(model, inputs, target, folder, kernel, count, tolerance):
    (want,) = oracle(model).run(None, inputs)
    assert relative_rms(run(compiled(model, target), inputs)[0], want) < tolerance
    if target == "cpu":
        case = write_case(folder / "case", model, (list(inputs.values()), []))
        table = driver_output("perf", case, "--cpu", "-n", 1).split("Summary")[0]
        assert sum(f"{kernel} " in line for line in table.splitlines()) >= count, table


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, True),
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt8, False),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QInt8, True),
    ],
)
def test_static_convolutions(form, activations, weights, per_channel, target, tmp_path):
    # With 7-bit weights, ONNX Runtime's own sums cannot saturate on any processor.
    quantization.quantize_static(
        convnet(), path := tmp_path / "model.onnx", Reader(IMAGES[0]), form, per_channel=per_channel,
        activation_type=activations, weight_type=weights, reduce_range=True,
    )  # fmt: skip
    check(onnx.load(path), UNSEEN_IMAGE, target, tmp_path, "int8", 6, 0.01)


@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QUInt8])
def test_dynamic_matrix_products(weights, target, tmp_path):
    path = tmp_path / "model.onnx"
    quantization.quantize_dynamic(transformer(), path, weight_type=weights, reduce_range=True)
    assert "MatMulInteger" in {node.op_type for node in onnx.load(path).graph.node}
    check(onnx.load(path), UNSEEN_TOKENS, target, tmp_path, "int8", 4, 0.005)


@pytest.mark.parametrize("zeros", ["", ", zeros"])
@pytest.mark.parametrize("inputs", TOKENS[1:])
def test_matmul_n_bits(zeros, inputs, target, tmp_path):
    random = np.random.default_rng(0)
    graph = f"""g (float[n, t, 64] x) => (float[n, t, 40] y) {{
        y = com.microsoft.MatMulNBits<K = 64, N = 40, bits = 4, block_size = 32>(x, codes, scales{zeros})
    }}"""
    weights = {"codes": random.integers(256, size=(40, 2, 16), dtype=np.uint8), "scales": random.random(80)}
    if zeros:
        weights["zeros"] = random.integers(256, size=40, dtype=np.uint8)
    model = with_weights(graph, weights)
    model.opset_import.add(domain="com.microsoft", version=1)
    check(model, inputs, target, tmp_path, "int4", 1, 1e-5)


@pytest.mark.parametrize("kind", [onnx.TensorProto.INT4, onnx.TensorProto.UINT4])
def test_blocks_of_int4_weights(kind, target, tmp_path):
    random = np.random.default_rng(0)
    graph = """g (float[n, t, 64] x) => (float[n, t, 40] y) {
        w = DequantizeLinear<axis = 0, block_size = 16>(codes, scales, zeros)
        y = MatMul(x, w)
    }"""
    model = with_weights(graph, {"scales": random.random((4, 40))}, opset=21)
    model.ir_version = 10
    for name, rows in (("codes", 64), ("zeros", 4)):
        model.graph.initializer.add(
            name=name, data_type=kind, dims=(rows, 40), raw_data=random.bytes(rows * 20)
        )
    check(model, UNSEEN_TOKENS, target, tmp_path, "int4", 1, 1e-5)
