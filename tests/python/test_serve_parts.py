"""The parts of the server that need no Ray: the protocol, the batch dimension, and the queue."""

import asyncio
import json

import ml_dtypes
import numpy as np
import pytest
from support import compiled, model_from_text
from tritonclient.http import InferenceServerClient, InferInput
from tritonclient.utils import np_to_triton_dtype

import graphkiln
from graphkiln._serve import batching, protocol
from graphkiln._serve.protocol import OPEN, Port, Refusal, Signature
from graphkiln._serve.scheduler import Scheduler

DTYPES = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
DTYPES += ["float16", "float32", "float64"]


def echoing(dtype) -> Signature:
    ports = {"x": Port(np.dtype(dtype), [OPEN, 2])}
    return Signature(ports, ports)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("rows", [0, 2])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_datatype_makes_the_round_trip(dtype, rows, binary):
    limits = np.finfo(dtype) if "float" in dtype else np.iinfo("uint8" if dtype == "bool" else dtype)
    x = np.array([[limits.min, limits.max], [0, 1]], dtype)[:rows]
    tensor = InferInput("x", list(x.shape), np_to_triton_dtype(x.dtype)).set_data_from_numpy(x, binary)
    request = protocol.decode(*InferenceServerClient.generate_request_body([tensor]), echoing(dtype))
    np.testing.assert_array_equal(request.inputs["x"], x, strict=True)
    asked = protocol.Request(None, {}, {"x": binary})
    text, *data = protocol.encode(asked, request.inputs, {})
    answer = InferenceServerClient.parse_response_body(text + b"".join(data), header_length=len(text))
    np.testing.assert_array_equal(answer.as_numpy("x"), x)


def body(tail=b"", request=None, **changes):
    entry = {"name": "x", "datatype": "INT8", "shape": [1, 2], "data": [1, 2]} | changes
    text = json.dumps({"inputs": [entry]} | (request or {})).encode()
    return text + tail, len(text)


def test_data_may_be_nested_and_in_bf16():
    nested = body(datatype="BF16", shape=[2, 2], data=[[1, 2.5], [3, 4]])
    request = protocol.decode(*nested, echoing(ml_dtypes.bfloat16))
    (text,) = protocol.encode(request, request.inputs, {})
    assert json.loads(text)["outputs"] == [
        {"name": "x", "datatype": "BF16", "shape": [2, 2], "data": [1, 2.5, 3, 4]}
    ]


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ((b"[]", None), "must be an object"),
        ((b"\xff{", None), "not valid JSON"),
        ((b"[" * 100_000, None), "not valid JSON"),
        ((b"{}", None), '"inputs" must be a list, but is missing'),
        ((b"{}", 3), "the body has 2 bytes"),
        (body(name="y"), "no input 'y', but has ['x']"),
        (body(name=["x"]), "must be a string"),
        (body(datatype="FP32"), "must be INT8, but is 'FP32'"),
        (body(shape=[2, 1]), "must fit [-1, 2]"),
        (body(shape=[-1, 2]), "must fit"),
        (body(shape=[1.0, 2]), "must fit"),
        (body(shape=[2]), "must fit"),
        (body(shape=[2**30, 2]), "too large"),
        (body(data=[1]), "has 2 elements, but its data has 1"),
        (body(data=[1, 2.5]), "holds 2.5"),
        (body(data=[1, "2"]), "holds '2'"),
        (body(data=[1, [2]]), "holds [2]"),
        (body(data=[1, 128]), "outside the range of INT8"),
        (body(b"abc", parameters={"binary_data_size": 3}), "needs 2 bytes"),
        (body(b"a", parameters={"binary_data_size": 2}), "only 1 left"),
        (body(b"abc", parameters={"binary_data_size": 2}), "1 bytes that belong to no input"),
        (body(parameters={"shared_memory_region": "r"}), "shared_memory_region"),
        (body(request={"outputs": [{"name": "x"}] * 2}), "named twice"),
        (body(request={"outputs": [{"name": "x", "parameters": {"classification": 3}}]}), "classification"),
        (body(request={"id": 7}), '"id" must be a string'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_is_refused_with_the_cause(sent, cause):
    with pytest.raises(Refusal) as refusal:
        protocol.decode(*sent, echoing("int8"))
    assert refusal.value.status == (413 if cause == "too large" else 400) and cause in refusal.value.cause


def test_a_float_that_overflows_is_refused():
    with pytest.raises(Refusal, match="outside the range of FP16"):
        protocol.decode(*body(datatype="FP16", data=[1, 1e6]), echoing("float16"))


def test_a_type_that_the_protocol_lacks_is_named():
    with pytest.raises(graphkiln.UnsupportedError, match="'x' has the type float8_e5m2"):
        Port.of("x", graphkiln.shape("fp8e5m2", [2]))


def axes_of(graph):
    return batching.find_batch_axes(compiled(model_from_text(f"g {graph}"), "cpu"))


@pytest.mark.parametrize(
    ("graph", "inputs", "outputs"),
    [
        ("(float[n, s] x) => (float[s, n] y) { y = Transpose(x) }", {"x": 0}, {"y": 1}),
        ("(float[2, n] x) => (float[2, n] y) { y = Softmax<axis = 0>(x) }", {"x": 1}, {"y": 1}),
        ("(float[?, 4] a, float[?, 4] b) => (float[?, 4] y) { y = Mul(a, b) }", {"a": 0, "b": 0}, {"y": 0}),
        ("(float scale, float[n, 4] x) => (float[n, 4] y) { y = Mul(scale, x) }", {"x": 0}, {"y": 0}),
        ("(int64[n] i, float[m, 4] t) => (float[n, 4] y) { y = Gather(t, i) }", {"i": 0}, {"y": 0}),
    ],
)
def test_the_batch_dimension_is_found(graph, inputs, outputs):
    axes = axes_of(graph)
    assert (axes.inputs, axes.outputs) == (inputs, outputs)


@pytest.mark.filterwarnings("ignore::graphkiln.CompileWarning")
@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        ("(float[2, 4] x) => (float[2, 4] y) { y = Relu(x) }", "no input has an open dimension"),
        ("(float[n, 4] x) => (float[1, 1] y) { y = ReduceSum(x) }", "one row for each"),
        ("(float[n, 4] x) => (float[?, 4] y) { y = Concat<axis = 0>(x, x) }", "one row for each"),
        ("(float[n, 4] x) => (int64[2, ?] y) { y = NonZero(x) }", "depends on the data"),
        ("(float[n, 4] x) => (float[n, 4] y) { y = Softmax<axis = 0>(x) }", "depends on the other rows"),
        (
            "(int64[n, 4] x) => (int64[n, 4] y) { m = ReduceMin(x) y = Add(x, m) }",
            "depends on the other rows",
        ),
        (
            "(float[n, 64] x) => (float[n, 64] y) { q, s, z = DynamicQuantizeLinear(x) "
            "y = DequantizeLinear(q, s, z) }",
            "depends on the other rows",
        ),
        (
            "(float[n, 64] x) => (float[n, 64] y) { l = Log(x) s = ReduceSum(l) y = Add(l, s) }",
            "not finite",
        ),
    ],
)
def test_requests_are_not_joined_if_that_would_change_their_results(graph, reason):
    with pytest.raises(batching.Unbatchable, match=reason):
        axes_of(graph)


def test_a_batch_holds_the_oldest_request_and_those_that_fit_it():
    # Rows, width and the shared input. The first finds the replica free, and the fifth gives up waiting.
    requests = [
        (1, 2, 0),
        (1, 2, 0),
        (1, 3, 0),
        (1, 2, 1),
        (1, 2, 0),
        (2, 2, 0),
        (2, 2, 0),
        (9, 2, 0),
        (0, 2, 0),
    ]
    requests += [(1, 2, 0), (1, 3, 0)]
    requests = [{"x": np.zeros((rows, width)), "shared": np.array(value)} for rows, width, value in requests]
    numbers = {id(inputs): number for number, inputs in enumerate(requests)}
    batches = []

    async def run(batch, axes):
        await asyncio.sleep(0.01)
        batches.append([numbers[id(inputs)] for inputs in batch])
        return batches[-1]

    async def main():
        scheduler = Scheduler(run, 1, batching.BatchAxes("n", {"x": 0}, {}), max_rows=4)
        calls = [asyncio.create_task(scheduler.submit(inputs)) for inputs in requests]
        await asyncio.sleep(0)
        calls.pop(4).cancel()
        return await asyncio.gather(*calls)

    assert asyncio.run(main()) == [0, 1, 2, 3, 5, 6, 7, 8, 9, 10]
    assert batches == [[0], [1, 5, 9], [2, 10], [3], [6], [7], [8]]
