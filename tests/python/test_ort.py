"""The execution provider, inside the stock ONNX Runtime."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import prepare
import pytest
from onnx import numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from support import CASES, oracle, relative_rms

import graphkiln
import graphkiln.ort

ALL = sorted(path.parent.name for path in CASES.glob("*/model.onnx"))


def parse(graph, **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 1, "local": 1]>\n{graph}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


class Session:
    """A session with the provider, and what that has logged."""

    def __init__(self, capfd, model, target="cpu", *, whole=True, optimized=True, added=None, **options):
        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 1
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(whole)))
        if not optimized:
            settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        graphkiln.ort.add_provider(settings, target, **options)
        self.added = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in (added or {}).items()}
        for name, value in self.added.items():
            settings.add_initializer(name, value)
        self.capfd, self.model, self.text = capfd, model, ""
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        self.ours = onnxruntime.InferenceSession(source, settings)
        assert self.ours.get_providers()[0] == graphkiln.ort.PROVIDER_NAME

    def find(self, pattern):
        self.text += self.capfd.readouterr().err
        return re.findall(pattern, self.text)

    def parts(self):
        """The number of nodes in each compile."""
        return [int(count) for count in self.find(r"compiled (\d+) nodes")]

    def left(self):
        """The operators that the provider has warned of leaving."""
        return sorted(self.find(r'\[W:.*left to ONNX Runtime: node ".*?" \((\w+)\)'))

    def check(self, **feed):
        for got, want in zip(self.ours.run(None, feed), oracle(self.model).run(None, feed), strict=True):
            if isinstance(want, np.ndarray) and want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4, strict=True)
            else:
                np.testing.assert_equal(got, want)


@pytest.fixture
def session(capfd):
    return lambda *arguments, **options: Session(capfd, *arguments, **options)


LAYER = parse("g (float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w) y = Tanh(h) }", w=normal(64, 64) / 8)


@pytest.mark.parametrize("optimized", [True, False], ids=["optimized", "plain"])
@pytest.mark.parametrize("case", ALL)
def test_a_case_runs_whole_on_one_compile(session, case, target, optimized):
    made = session(CASES / case / "model.onnx", target, optimized=optimized)
    for folder in sorted((CASES / case).glob("test_data_set_*")):
        tensors = [onnx.load_tensor(folder / f"input_{i}.pb") for i in range(len(made.ours.get_inputs()))]
        names = [value.name for value in made.ours.get_inputs()]
        made.check(**dict(zip(names, map(numpy_helper.to_array, tensors), strict=True)))
    assert (len(made.parts()), made.left()) == (1, [])


def with_random_weights(name, folder):
    """A benchmark graph, with weights that keep its activations near 1."""
    model = prepare.prepare_blank(name, folder)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    random = np.random.default_rng(0)
    with open(folder / "weights", "r+b") as file:
        for weight, (offset, _) in prepare.external_weights(model).items():
            if tensors[weight].data_type != onnx.TensorProto.FLOAT:
                continue  # Indices stay 0.
            values = random.random(tuple(tensors[weight].dims), np.float32) - 0.5
            is_gain = values.ndim == 1 and weight.endswith(("weight", "var"))
            file.seek(offset)
            file.write(1 + values / 4 if is_gain else values * (3 / max(values[0].size, 64) ** 0.5))
    return folder / "model.onnx"


@pytest.mark.parametrize("name", ["resnet50", "bert-base"])
def test_a_benchmark_model_runs_whole_on_one_compile(session, name, target, tmp_path):
    if target == "ref":
        pytest.skip("too slow on the reference")
    made = session(with_random_weights(name, tmp_path), target)
    theirs = oracle(made.model)
    for batch, length in ((1, 16), (2, 9)):
        feed = {"image": normal(batch, 3, 224, 224)}
        if name == "bert-base":
            ids = np.random.default_rng(0).integers(0, 30000, (batch, length))
            feed = {
                value.name: ids if value.name == "input_ids" else ids % 2 for value in theirs.get_inputs()
            }
        for got, want in zip(made.ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert relative_rms(got, want) < 1e-3
    assert len(made.parts()) == 1
    (tmp_path / "weights").unlink()


FOREIGN = parse(
    """g (float[n, 8] x) => (float[n, 8] y) {
        a = MatMul(x, w)
        b = Relu(a)
        c = ai.onnx.ml.Binarizer<threshold = 0.5>(b)
        beside = Sin(a)
        d = MatMul(c, w)
        y = Sub(d, beside)
    }""",
    w=normal(8, 8),
)


def test_a_foreign_operator_splits_the_model(session, target):
    made = session(FOREIGN, target, whole=False)
    for batch in (3, 1, 0, 17):
        made.check(x=normal(batch, 8))
    assert (made.parts(), made.left()) == ([3, 2], ["Binarizer"])
    assert made.find('the operator "ai.onnx.ml.Binarizer" is not supported')


def test_a_foreign_operator_is_refused_without_fallback(session):
    with pytest.raises(Fail, match="fallback to CPU EP has been explicitly disabled"):
        session(FOREIGN)


def test_foreign_operators_side_by_side_cost_one_cut(session):
    made = session(
        parse("""g (float[n] x) => (float[n] y) {
            a = Sin(x)
            p = ai.onnx.ml.Binarizer(a)
            b = Cos(x)
            q = ai.onnx.ml.Binarizer(b)
            y = Sub(p, q)
        }"""),
        whole=False,
    )
    made.check(x=normal(9))
    assert (made.parts(), made.left()) == ([2, 1], ["Binarizer", "Binarizer"])


def test_a_model_of_foreign_operators_alone_is_reported(session):
    made = session(parse("g (float[n] x) => (float[n] y) { y = ai.onnx.ml.Binarizer(x) }"), whole=False)
    made.check(x=normal(5))
    made.check(x=normal(6))
    assert (made.parts(), made.left()) == ([], ["Binarizer"])


def test_a_rank_that_is_unknown_until_the_first_run_costs_one_compile(session, target):
    model = parse(
        """g (float[n, m, 8] x) => (float[n, m, 8] y) {
            a = Relu(x)
            b = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(a)
            y = MatMul(b, w)
        }""",
        w=normal(8, 8),
    )
    made = session(model, target, whole=False)
    assert made.parts() == [1]
    for shape in ((1, 1, 8), (2, 5, 8), (7, 3, 8)):
        made.check(x=normal(*shape))
    assert made.parts() == [1, 1]


def test_work_on_weights_goes_with_its_reader(session):
    model = parse(
        """g (float[n, 8] x) => (float[n, 8] y) {
            w = DequantizeLinear(packed, scale)
            a = Sin(x)
            b = ai.onnx.ml.Binarizer(a)
            y = MatMul(b, w)
        }""",
        packed=np.arange(64, dtype=np.int8).reshape(8, 8),
        scale=np.array(0.5, np.float32),
    )
    made = session(model, whole=False, optimized=False)
    made.check(x=normal(3, 8))
    assert made.parts() == [1, 2]


BRANCHES = """g (float[n] x, bool c) => (float[n] y) {{
    a = Exp(x)
    y = If(c) <then_branch = yes () => (float[n] p) {{ s = Mul(a, w) t = {} p = Add(t, a) }},
               else_branch = no () => (float[n] q) {{ q = Sub(a, w) }}>
}}"""


def test_a_branch_is_claimed_whole(session):
    made = session(parse(BRANCHES.format("Sin(s)"), w=normal(1)))
    for condition in (True, False):
        made.check(x=normal(5), c=np.array(condition))
    assert made.parts() == [2]


def test_the_bodies_of_a_branch_with_a_foreign_operator_are_split(session):
    made = session(parse(BRANCHES.format("ai.onnx.ml.Binarizer(s)"), w=normal(1)), whole=False)
    for condition in (True, False):
        made.check(x=normal(5), c=np.array(condition))
    assert (made.parts(), made.left()) == ([1, 1, 1, 1], ["Binarizer", "If"])


@pytest.mark.parametrize("first", ["Sin(x)", "ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(x)"])
def test_a_known_operator_in_an_unsupported_use_is_left(session, first):
    made = session(
        parse(f"""g (float[n] x, bool c) => (float y) {{
            a = {first}
            b = If(c) <then_branch = yes () => (float[] p) {{ p = Flatten(a) }},
                       else_branch = no () => (float[] q) {{ q = Neg(a) }}>
            y = ReduceSum<keepdims = 0>(b)
        }}"""),
        whole=False,
    )
    for condition in (True, False):
        made.check(x=normal(5), c=np.array(condition))
    assert "If" in made.left()


def test_a_local_function_is_claimed_once_it_is_expanded(session):
    made = session(
        parse("""g (float[n] x) => (float[n] y) { a = local.Twice(x) y = Sin(a) }
            <domain: "local", opset_import: ["": 21]> Twice (x) => (y) { y = Add(x, x) }""")
    )
    made.check(x=normal(5))
    assert (made.parts(), made.left()) == ([2], [])


def test_strings_and_sequences_stay_with_onnx_runtime(session):
    made = session(
        parse("""g (string[n] text) => (seq(float) y) {
            a = Cast<to = 1>(text)
            b = Sin(a)
            y = SequenceConstruct(a, b)
        }"""),
        whole=False,
    )
    made.check(text=np.array(["0", "0.0"], object))
    assert (made.parts(), made.left()) == ([1], ["Cast", "SequenceConstruct"])


def test_a_sequence_inside_a_part_is_claimed(session):
    made = session(
        parse("""g (float[n] x) => (float[m] y) {
            a = Sin(x)
            s = SequenceConstruct(x, a)
            y = ConcatFromSequence<axis = 0>(s)
        }""")
    )
    made.check(x=normal(4))


def test_an_initializer_that_is_an_input_can_be_replaced(session):
    made = session(parse("g (float[3] x, float[3] w) => (float[3] y) { y = Mul(x, w) }", w=normal(3)))
    made.check(x=normal(3))
    made.check(x=normal(3), w=np.float32([1, 2, 3]))


@pytest.mark.parametrize("side_file", [False, True], ids=["inline", "side file"])
def test_an_added_initializer_replaces_the_weight(session, target, side_file, tmp_path):
    bias, mine = normal(64), normal(64, 64).T / 4
    graph = "g (float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w) y = Add(h, b) }"
    model = parse(graph, w=normal(64, 64), b=bias)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=side_file, size_threshold=0)
    made = session(tmp_path / "model.onnx", target, added={"w": mine.copy()})
    for x in (normal(1, 64), normal(5, 64)):
        assert relative_rms(made.ours.run(None, {"x": x})[0], x @ mine + bias) < 1e-4
    assert len(made.parts()) == 1


def test_only_a_part_with_an_added_initializer_waits_for_the_first_run(session):
    graph = """g (float[3] x) => (float[3] y) { a = Mul(x, v) b = ai.onnx.ml.Binarizer(a) y = Mul(b, w) }"""
    model = parse(graph, v=np.float32([1, -1, 1]), w=normal(3))
    made = session(model, whole=False, added={"w": np.float32([7, 8, 9]), "unknown": normal(1)})
    assert made.parts() == [1]
    assert made.ours.run(None, {"x": np.ones(3, np.float32)})[0].tolist() == [7, 0, 9]
    assert made.parts() == [1, 1]


@pytest.mark.parametrize(("name", "want"), [("outer", 30), ("inner", 20)])
def test_an_added_initializer_reaches_into_a_branch(session, name, want):
    model = parse(
        """g (float[1] x, bool c) => (float[1] y) {
            y = If(c) <then_branch = yes () => (float[1] p) <float[1] inner = {3}> {
                           s = Mul(x, outer) p = Mul(s, inner)
                       },
                       else_branch = no () => (float[1] q) { q = Neg(x) }>
        }""",
        outer=np.float32([2]),
    )
    made = session(model, whole=False, optimized=False, added={name: np.float32([10])})
    assert made.ours.run(None, {"x": np.float32([1]), "c": np.array(True)})[0].tolist() == [want]
    assert bool(made.find("left to ONNX Runtime: .*replaces the initializer")) == (name == "inner")


def test_a_node_that_nothing_reads_does_no_harm(session):
    model = parse("g (float[n] x) => (float[n] y) { y = ai.onnx.ml.Binarizer(x) unread = Sin(y) }")
    session(model, whole=False, optimized=False).check(x=normal(3))


def test_dimensions_of_one_name_may_differ(session):
    made = session(parse("g (float[n] a, float[n] b) => (float[m] y) { y = Concat<axis = 0>(a, b) }"))
    for first, second in ((2, 2), (2, 5), (7, 3), (4, 4)):
        made.check(a=normal(first), b=normal(second))
    assert len(made.parts()) == 2
    assert len(made.find(r"\[W:.*compiled again")) == 1


def test_a_rank_may_depend_on_a_size(session):
    made = session(parse("g (float[n, m] x) => (float[] y) { y = Squeeze(x) }"))
    for shape in ((2, 3), (1, 3), (1, 5), (4, 6)):
        made.check(x=normal(*shape))
    assert len(made.parts()) == 2


def test_an_input_may_have_many_ranks(session):
    made = session(parse("g (float[] x) => (float[] y) { y = Sin(x) }"))
    for rank in (*range(11), 0, 1):
        made.check(x=np.full((2,) * rank, 0.5, np.float32))


def test_bad_inputs_get_their_cause_and_the_session_goes_on(session, target):
    model = parse(
        "g (int64[n] ids, float[m] bias) => (float[n] y) { rows = Gather(table, ids) y = Add(rows, bias) }",
        table=normal(5),
    )
    made = session(model, target)
    with pytest.raises(InvalidArgument, match=r'graphkiln: .*"rows"'):
        made.ours.run(None, {"ids": np.int64([1, 9]), "bias": normal(2)})
    with pytest.raises(InvalidArgument, match=r'graphkiln: .*"y"'):
        made.ours.run(None, {"ids": np.int64([1, 2]), "bias": normal(3)})
    made.check(ids=np.int64([1, 4]), bias=normal(2))
    assert made.ours.get_providers()[0] == graphkiln.ort.PROVIDER_NAME
    assert len(made.parts()) == 1


@pytest.mark.parametrize(
    ("precision", "least", "most"), [("fp32", 0, 1e-5), ("fp16", 1e-5, 1e-3), ("bf16", 1e-3, 1e-2)]
)
def test_precision(session, target, precision, least, most):
    feed = {"x": normal(32, 64)}
    (got,) = session(LAYER, target, precision=precision).ours.run(None, feed)
    assert least <= relative_rms(got, oracle(LAYER).run(None, feed)[0]) < most


def test_an_overflow_is_reported_once(session, target):
    made = session(LAYER, target, precision="fp16")
    for scale, warnings in ((1, 0), (1e6, 1), (1e6, 1)):
        made.ours.run(None, {"x": normal(3, 64) * scale})
        assert len(made.find("half precision overflowed")) == warnings


def test_kernels_are_kept_in_the_cache_folder(session, gpu, tmp_path):
    first = session(FOREIGN, "gpu", whole=False, cache_dir=tmp_path / "kernels")
    first.check(x=normal(3, 8))
    assert first.find(r"\((\d+) from the cache")[0] == "0"
    assert list((tmp_path / "kernels").iterdir())
    second = session(FOREIGN, "gpu", whole=False, cache_dir=tmp_path / "kernels")
    second.check(x=normal(3, 8))
    assert second.find(r"\((\d+) from the cache")[0] != "0"


def test_threads_share_a_session(session, target):
    made, theirs = session(LAYER, target), oracle(LAYER)

    def error(batch):
        feed = {"x": normal(1 + batch % 13, 64) + batch / 100}
        return relative_rms(made.ours.run(None, feed)[0], theirs.run(None, feed)[0])

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(error, range(200))) < 1e-4


def test_results_go_to_bound_memory(session, target):
    made, x, y = session(LAYER, target), normal(4, 64), np.zeros((4, 64), np.float32)
    binding = made.ours.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    made.ours.run_with_iobinding(binding)
    assert relative_rms(y, oracle(LAYER).run(None, {"x": x})[0]) < 1e-4


def test_bad_options_are_refused_at_once():
    settings = onnxruntime.SessionOptions()
    for options in ({"target": "npu"}, {"precision": "fp4"}):
        with pytest.raises(graphkiln.InvalidInputError, match="there is no"):
            graphkiln.ort.add_provider(settings, **options)
    with pytest.raises(graphkiln.InvalidInputError, match="SessionOptions"):
        graphkiln.ort.add_provider({})
    graphkiln.ort.add_provider(settings)
    with pytest.raises(graphkiln.InvalidInputError, match="already"):
        graphkiln.ort.add_provider(settings)


def test_a_missing_gpu_is_an_error_and_no_fallback(no_gpu):
    with pytest.raises(graphkiln.UnavailableError):
        graphkiln.ort.add_provider(onnxruntime.SessionOptions(), "gpu")


def test_the_plugin_works_without_the_python_package():
    script = """
import sys, numpy as np, onnxruntime as rt
rt.register_execution_provider_library("any name", sys.argv[1])
model = sys.stdin.buffer.read()
def session(**options):
    settings = rt.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings.add_provider_for_devices([d for d in rt.get_ep_devices() if d.ep_vendor == "graphkiln"], options)
    return rt.InferenceSession(model, settings, enable_fallback=False)
print(session().run(None, {"x": np.zeros((300, 64), np.float32)})[0].shape)
try:
    session(precission="fp16")
except Exception as error:
    print(error)
rt.unregister_execution_provider_library("any name")
"""
    line = [sys.executable, "-c", script, graphkiln.ort.library_path()]
    done = subprocess.run(line, input=LAYER.SerializeToString(), capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(b"(300, 64)")
    assert b'there is no option "precission"' in done.stdout
