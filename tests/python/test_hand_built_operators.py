"""Each of MIGraphX's operators and macros, against NumPy or the ONNX operator that means the same."""

import math
import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from support import driver_output, oracle

import graphkiln as gk

rng = np.random.default_rng(0)


def floats(*lens, low=-1.0, high=1.0):
    return rng.uniform(low, high, lens).astype(np.float32)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def onnx_op(name, *inputs, output=0, opset=21, **attributes):
    """Evaluated when its test runs."""

    def evaluate():
        given = {f"x{i}": x for i, x in enumerate(inputs) if x is not None}
        names = [f"x{i}" if x is not None else "" for i, x in enumerate(inputs)]
        outputs = [f"y{i}" for i in range(output + 1 if name != "TopK" else 2)]
        graph = onnx.helper.make_graph(
            [onnx.helper.make_node(name, names, outputs, **attributes)],
            "g",
            [],
            [onnx.helper.make_empty_tensor_value_info(y) for y in outputs],
            [onnx.numpy_helper.from_array(np.asarray(x), key) for key, x in given.items()],
        )
        model = onnx.helper.make_model(
            graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", opset)]
        )
        return oracle(model).run(None, {})[output]

    return evaluate


def rotated(x, cos, sin):
    first, second = np.split(x, 2, -1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


X, Y, POSITIVE = floats(2, 3), floats(2, 3), floats(2, 3, low=1, high=3)
FLAGS, OTHER_FLAGS = X > 0, Y > 0
ODD = np.array([1, np.inf, np.nan], np.float32)
IMAGE, FILTERS = floats(1, 4, 6, 5), floats(2, 4, 3, 3)
BYTES, BYTE_FILTERS = (IMAGE * 100).astype(np.int8), (FILTERS * 100).astype(np.int8)
SCALES, PLACES, ROWS = np.full((2, 3), 0.02, np.float32), ints([1, 0, 1]), ints([1], [0])
STEPS, HEADS, COS, SIN = floats(3, 2, 4), floats(1, 3, 2, 4), floats(5, 2), floats(5, 2)
BOXES = np.array([[[0, 0, 1, 1], [0, 0.1, 1, 1.1], [2, 2, 3, 3]]], np.float32)
SCORES, REGIONS = np.array([[[0.9, 0.8, 0.7]]], np.float32), np.array([[0.5, 0.5, 3, 4]], np.float32)
CACHE, TOKEN, CHANNEL = floats(1, 1, 3, 2), floats(1, 1, 1, 2), floats(4, low=1, high=2)
CODES = ints([0, -1, -2, 3], dtype=np.int8)
erf = np.vectorize(math.erf, otypes=[np.float32])


def gelu(x):
    return x * (1 + erf(x / math.sqrt(2))) / 2


def recurrent(name, gates):
    operands = [STEPS, floats(2, gates * 5, 4), floats(2, gates * 5, 5), floats(2, gates * 10)]
    attributes = {"hidden_size": 5, "direction": gk.op.rnn_direction.bidirectional}
    return attributes, operands, onnx_op(name, *operands, hidden_size=5, direction="bidirectional")


UNARY = {
    "abs": np.abs, "acos": np.arccos, "asin": np.arcsin, "asinh": np.arcsinh, "atan": np.arctan,
    "atanh": np.arctanh, "ceil": np.ceil, "contiguous": np.copy, "cos": np.cos, "cosh": np.cosh, "erf": erf,
    "exp": np.exp, "floor": np.floor, "identity": np.copy, "nearbyint": np.rint, "neg": np.negative,
    "recip": np.reciprocal, "sign": np.sign, "sin": np.sin, "sinh": np.sinh, "tan": np.tan, "tanh": np.tanh,
}  # fmt: skip
BINARY = {
    "add": np.add, "div": np.divide, "fmod": np.fmod, "max": np.maximum, "min": np.minimum, "mod": np.mod,
    "mul": np.multiply, "sub": np.subtract,
}  # fmt: skip
LOGICAL = {name: getattr(np, name) for name in ("logical_and", "logical_or", "logical_xor")}
REDUCTIONS = ("max", "mean", "min", "prod", "sum")
MERGES = ("add", "max", "min", "mul", "none")

# The attributes, the operands and the result.
OPERATORS = {
    **{name: ({}, [X], f(X)) for name, f in UNARY.items()},
    **{name: ({}, [X, Y], f(X, Y)) for name, f in BINARY.items()},
    **{name: ({}, [FLAGS, OTHER_FLAGS], f(FLAGS, OTHER_FLAGS)) for name, f in LOGICAL.items()},
    **{f"reduce_{f}": ({"axes": [1]}, [X], getattr(np, f)(X, 1, keepdims=True)) for f in REDUCTIONS},
    **{
        f"reduce_{f}": ({"axes": [0]}, [FLAGS], getattr(np, f)(FLAGS, 0, keepdims=True))
        for f in ("all", "any")
    },
    **{
        f"scatter_{f}": (
            {"axis": 0},
            [X, PLACES, Y[:1]],
            onnx_op("ScatterElements", X, PLACES, Y[:1], reduction=f),
        )
        for f in MERGES
    },
    **{f"scatternd_{f}": ({}, [X, ROWS, Y], onnx_op("ScatterND", X, ROWS, Y, reduction=f)) for f in MERGES},
    "acosh": ({}, [POSITIVE], np.arccosh(POSITIVE)),
    "argmax": ({"axis": 1}, [X], X.argmax(1, keepdims=True)),
    "argmin": ({}, [X], X.argmin(0, keepdims=True)),
    "bit_cast": ({"target_type": gk.shape.type_t.int32_type}, [X], X.view(np.int32)),
    "bitwise_and": ({}, [ints(12, 7), ints(10, 5)], ints(8, 5)),
    "broadcast": (
        {"axis": 1, "out_lens": [1, 4, 2]},
        [CHANNEL],
        np.broadcast_to(CHANNEL[:, None], (1, 4, 2)),
    ),
    "broadcast_for_dot": ({}, [X, floats(4, 3, 2)], np.broadcast_to(X, (4, 2, 3))),
    "broadcast_with_dims": ({}, [X, ints(2, 1, 3)], np.broadcast_to(X, (2, 2, 3))),
    "clip": ({}, [X, -POSITIVE / 4, POSITIVE / 4], X.clip(-POSITIVE / 4, POSITIVE / 4)),
    "concat": ({"axis": 1}, [X, Y], np.hstack([X, Y])),
    "concat_past_present": (
        {"kv_num_heads": 1},
        [TOKEN, ints(2, dtype=np.int32), CACHE],
        np.concatenate([CACHE[:, :, :2], TOKEN], 2),
    ),
    "convert": ({"target_type": gk.shape.type_t.half_type}, [X], X.astype(np.float16)),
    "convolution": (
        {"padding": [1, 0], "stride": [2, 1]},
        [IMAGE, FILTERS],
        onnx_op("Conv", IMAGE, FILTERS, pads=[1, 0, 1, 0], strides=[2, 1]),
    ),
    "convolution_backwards": (
        {"padding": [1, 0], "stride": [2, 2]},
        [IMAGE[:, :2], FILTERS],
        onnx_op("ConvTranspose", IMAGE[:, :2], FILTERS, pads=[1, 0, 1, 0], strides=[2, 2]),
    ),
    "dequantizelinear": ({}, [BYTES[0, 0, :2, :3], SCALES], BYTES[0, 0, :2, :3] * SCALES),
    "dimensions_of": ({"start": 1, "end": 3}, [IMAGE], ints(4, 6)),
    "dot": ({}, [X, Y.T], X @ Y.T),
    "dynamic_range": ({}, [ints(1), ints(8), ints(3)], ints(1, 4, 7)),
    "elu": ({"alpha": 0.5}, [X], onnx_op("Elu", X, alpha=0.5)),
    "equal": ({}, [np.ceil(X), np.ceil(Y)], (np.ceil(X) == np.ceil(Y)).astype(np.float32)),
    "fill": ({}, [CHANNEL[:1], X], np.full_like(X, CHANNEL[0])),
    "fixed_pad": ({}, [X], X),
    "flatten": ({"axis": 2}, [IMAGE], IMAGE.reshape(4, 30)),
    "gather": ({"axis": 1}, [X, ints(2, -3)], X[:, [2, 0]]),
    "gathernd": ({}, [X, ints([1, 2], [0, 0])], X[[1, 0], [2, 0]]),
    "gqa_rotary_embedding": (
        {},
        [HEADS, ints(1, dtype=np.int32), COS, SIN],
        np.concatenate([rotated(HEADS[:, :2], COS[:2], SIN[:2]), HEADS[:, 2:]], 1),
    ),
    "greater": ({}, [X, Y], (X > Y).astype(np.float32)),
    "gru": recurrent("GRU", 3),
    "im2col": (
        {},
        [IMAGE, FILTERS],
        np.lib.stride_tricks.sliding_window_view(IMAGE[0], (4, 3, 3)).reshape(12, 36),
    ),
    "isinf": ({}, [ODD], np.isinf(ODD)),
    "isnan": ({}, [ODD], np.isnan(ODD)),
    "layout": ({"permutation": [1, 0]}, [X], X),
    "leaky_relu": ({"alpha": 0.1}, [X], np.where(FLAGS, X, X * 0.1)),
    "less": ({}, [X, Y], (X < Y).astype(np.float32)),
    "log": ({}, [POSITIVE], np.log(POSITIVE)),
    "log2": ({}, [POSITIVE], np.log2(POSITIVE)),
    "logsoftmax": ({}, [X], onnx_op("LogSoftmax", X)),
    "lrn": ({"size": 3, "alpha": 0.5}, [IMAGE], onnx_op("LRN", IMAGE, size=3, alpha=0.5)),
    "lstm": recurrent("LSTM", 4),
    "multibroadcast": ({"out_lens": [2, 2, 3]}, [X], np.broadcast_to(X, (2, 2, 3))),
    "multinomial": (
        {},
        [ints([1, 3, 4], dtype=np.float32), ints([0.1, 0.5, 0.9], dtype=np.float32)],
        ints([0, 1, 2], dtype=np.int32),
    ),
    "nonmaxsuppression": (
        {},
        [BOXES, SCORES, ints(3), ints(0.5, dtype=np.float32)],
        ints([0, 0, 0], [0, 0, 2]),
    ),
    "nonzero": ({}, [FLAGS], np.array(np.nonzero(FLAGS))),
    "not": ({}, [FLAGS], ~FLAGS),
    "onehot": ({"depth": 3}, [ints(2, 0), ints(0, 1, dtype=np.float32)], np.eye(3, dtype=np.float32)[[2, 0]]),
    "pack_fp4": ({}, [ints(0.5, -6, dtype=np.float32)], ints(0xF1, dtype=np.uint8)),
    "pack_int4": ({}, [CODES], ints([0xF0, 0x3E], dtype=np.uint8).view(np.int8)),
    "pad": ({"pads": [1, 0, 0, 2], "value": 7}, [X], np.pad(X, [(1, 0), (0, 2)], constant_values=7)),
    "pooling": (
        {"mode": gk.op.pooling_mode.max, "lengths": [3, 2], "stride": [2, 2], "padding": [1, 0]},
        [IMAGE],
        onnx_op("MaxPool", IMAGE, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0]),
    ),
    "pow": ({}, [POSITIVE, X], POSITIVE**X),
    "prefix_scan_sum": ({"axis": 1, "reverse": True}, [X], X[:, ::-1].cumsum(1)[:, ::-1]),
    "prelu": ({}, [X, Y], np.where(FLAGS, X, X * Y)),
    "quant_convolution": (
        {},
        [BYTES, BYTE_FILTERS],
        lambda: onnx_op("Conv", np.float32(BYTES), np.float32(BYTE_FILTERS))().astype(np.int32),
    ),
    "quant_dot": ({}, [BYTES[0, 0], BYTES[0, 1].T], np.int32(BYTES[0, 0]) @ BYTES[0, 1].T),
    "quantizelinear": ({}, [POSITIVE, SCALES], np.rint(POSITIVE / SCALES).astype(np.uint8)),
    "relu": ({}, [X], X.clip(0)),
    "reshape": ({"dims": [0, -1]}, [IMAGE], IMAGE.reshape(1, -1)),
    "reshape_lazy": ({"dims": [3, 2]}, [X], X.reshape(3, 2)),
    "resize": (
        {"scales": [1, 1, 2, 2], "mode": "linear"},
        [IMAGE],
        onnx_op("Resize", IMAGE, None, ints(1, 1, 2, 2, dtype=np.float32), mode="linear"),
    ),
    "reverse": ({"axes": [1]}, [X], X[:, ::-1]),
    "rnn": recurrent("RNN", 1),
    "roialign": (
        {"output_height": 2, "output_width": 2},
        [IMAGE, REGIONS, ints(0)],
        onnx_op("RoiAlign", IMAGE, REGIONS, ints(0), output_height=2, output_width=2),
    ),
    "rsqrt": ({}, [POSITIVE], POSITIVE**-0.5),
    "scalar": ({"scalar_bcst_dims": [2, 3]}, [CHANNEL[:1]], np.full_like(X, CHANNEL[0])),
    "scan_slice": ({"axis": 1, "direction": 1}, [X, ints(0)], X[:, 2:]),
    "sigmoid": ({}, [X], 1 / (1 + np.exp(-X))),
    "slice": ({"axes": [1], "starts": [-2], "ends": [9]}, [X], X[:, 1:]),
    "softmax": ({"axis": 0}, [X], onnx_op("Softmax", X, axis=0)),
    "sqdiff": ({}, [X, Y], (X - Y) ** 2),
    "sqrt": ({}, [POSITIVE], np.sqrt(POSITIVE)),
    "squeeze": ({}, [IMAGE], IMAGE[0]),
    "step": ({"axes": [1], "steps": [2]}, [X], X[:, ::2]),
    "topk": ({"k": 2, "axis": 1}, [X], onnx_op("TopK", X, ints(2))),
    "transpose": ({"permutation": [1, 0]}, [X], X.T),
    "unique": ({}, [ints(3, 1, 3, 2)], ints(1, 2, 3)),
    "unpack_fp4": ({}, [ints(0xF1, dtype=np.uint8)], ints(0.5, -6, dtype=ml_dtypes.float8_e4m3fn)),
    "unpack_int4": ({}, [ints([0xF0, 0x3E], dtype=np.uint8).view(np.int8)], CODES),
    "unsqueeze": ({"axes": [1]}, [X], X[:, None]),
    "where": ({}, [FLAGS, X, Y], np.where(FLAGS, X, Y)),
}

MACROS = {
    **{name: ({}, [X, Y[0]], BINARY[name](X, Y[0])) for name in ("div", "mul", "sub")},
    **{name: ({}, [FLAGS, OTHER_FLAGS[0]], f(FLAGS, OTHER_FLAGS[0])) for name, f in LOGICAL.items()},
    "add": ({"broadcasted_axis": 1}, [IMAGE, CHANNEL], IMAGE + CHANNEL[:, None, None]),
    "batchnorm": (
        {},
        [IMAGE, CHANNEL, -CHANNEL, CHANNEL / 2, CHANNEL * 2],
        onnx_op("BatchNormalization", IMAGE, CHANNEL, -CHANNEL, CHANNEL / 2, CHANNEL * 2),
    ),
    "bitwise_and": ({}, [ints([12], [7]), ints(10, 5)], ints([8, 4], [2, 5])),
    "celu": ({"alpha": 2.0}, [X], onnx_op("Celu", X, alpha=2.0)),
    "clip": ({}, [X, np.float32(-0.2), np.float32(0.3)], X.clip(-0.2, 0.3)),
    "convolution": (
        {"auto_pad": "SAME_UPPER"},
        [IMAGE, FILTERS, CHANNEL[:2]],
        onnx_op("Conv", IMAGE, FILTERS, CHANNEL[:2], auto_pad="SAME_UPPER"),
    ),
    "dequantizelinear": ({}, [BYTES, CHANNEL], BYTES * CHANNEL[:, None, None]),
    "dot": ({}, [STEPS, CHANNEL], STEPS @ CHANNEL),
    "einsum": ({"equation": "ij,kj->ki"}, [X, Y], Y @ X.T),
    "gelu_erf": ({}, [X], gelu(X)),
    "gelu_quick": ({"alpha": 1.702}, [X], X / (1 + np.exp(-1.702 * X))),
    "gelu_split": ({}, [STEPS], STEPS[..., :2] * gelu(STEPS[..., 2:])),
    "gelu_tanh": ({}, [X], onnx_op("Gelu", X, approximate="tanh")),
    "gemm": ({"alpha": 2.0, "beta": 3.0, "transB": True}, [X, Y, CHANNEL[:2]], 2 * X @ Y.T + 3 * CHANNEL[:2]),
    "mean_variance_normalization": ({}, [IMAGE], onnx_op("MeanVarianceNormalization", IMAGE)),
    "pow": ({}, [POSITIVE, Y[0]], POSITIVE ** Y[0]),
    "prelu": ({}, [X, Y[0]], np.where(FLAGS, X, X * Y[0])),
    "quant_convolution": OPERATORS["quant_convolution"],
    "quantizelinear": ({}, [IMAGE, CHANNEL / 99], onnx_op("QuantizeLinear", IMAGE, CHANNEL / 99)),
    "rotary_embedding": ({}, [HEADS, ints([3, 1]), COS, SIN], rotated(HEADS, COS[[3, 1]], SIN[[3, 1]])),
    "sqdiff": ({}, [X, Y[0]], (X - Y[0]) ** 2),
    "tile": ({"repeats": [2, 3]}, [X], np.tile(X, (2, 3))),
}

# test_building.py has these.
ELSEWHERE = {
    "allocate", "get_tuple_elem", "group", "if", "loop", "pointwise", "random_seed", "random_uniform",
    "rnn_last_cell_output", "rnn_last_hs_output", "undefined",
}  # fmt: skip


def check(target, add, operands, want):
    """The program must give it, and so must the script that `to_py` writes."""
    want = want() if callable(want) else want
    program = gk.program()
    m = program.get_main_module()
    inputs = {f"x{i}": x for i, x in enumerate(operands)}
    m.add_return([add(m, [m.add_parameter(name, gk.argument(x).get_shape()) for name, x in inputs.items()])])
    script = {}
    exec(program.to_py(), script)
    assert script["p"] == program
    program.compile(gk.get_target(target))
    got = np.array(program.run(inputs)[0])
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol=1e-4, atol=1e-5)


pytestmark = pytest.mark.filterwarnings("ignore::graphkiln.CompileWarning")


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(target, name):
    attributes, operands, want = OPERATORS[name]
    check(target, lambda m, args: m.add_instruction(gk.op(name, **attributes), args), operands, want)


@pytest.mark.parametrize("name", MACROS)
def test_macro(target, name):
    options, operands, want = MACROS[name]
    check(target, lambda m, args: m.add_macro(gk.macro(name, **options), args)[-1], operands, want)


def test_every_listed_operator_has_a_test():
    listed = set(re.findall(r"^[a-z0-9_]+$", driver_output("op", "--list"), re.MULTILINE))
    assert listed - set(MACROS) == (set(OPERATORS) | ELSEWHERE) - set(MACROS)
