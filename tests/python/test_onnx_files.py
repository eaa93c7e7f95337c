"""ONNX files as users have them, and bad ones."""

import io
import pickle
import zipfile

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import compiled, model_from_text, run

import graphkiln

WEIGHTS = np.arange(6, dtype=np.float32)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 12345\n"
HTML = b"\n<!DOCTYPE html>\n<html><head><title>Sign in</title></head></html>"


def external_model(location: str, **fields) -> bytes:
    """A model that gives its six weights back."""
    model = model_from_text("g () => (float[6] y) { y = Identity(w) }")
    tensor = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[6])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **fields}.items():
        tensor.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


def write(path, contents: bytes):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


def result(model, inputs=None, **options) -> list:
    return run(compiled(model, "ref", **options), inputs or {})[0].tolist()


def refusal(model, **options) -> str:
    with pytest.raises(graphkiln.Error) as caught:
        compiled(model, "ref", **options)
    assert not isinstance(caught.value, graphkiln.InternalError)
    return str(caught.value)


def checkpoint() -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("contents", "phrase"),
    [
        (b"", "empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (HTML, "HTML page"),
        (checkpoint(), "PyTorch checkpoint"),
        (pickle.dumps({"weight": 1}, protocol=2), "PyTorch checkpoint"),
        (b'\x10\0\0\0\0\0\0\0{"w":{"dtype":1}}', "safetensors"),
        (b'{"architectures": ["BertModel"]}', "JSON"),
        (b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder", "TensorFlow"),
        (numpy_helper.from_array(WEIGHTS).SerializeToString(), "no graph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_named_as_what_it_is(tmp_path, contents, phrase):
    assert phrase in refusal(write(tmp_path / "model.onnx", contents)).replace(str(tmp_path), "")


def test_a_file_cut_anywhere_is_called_truncated(tmp_path):
    whole = model_from_text(
        "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
    ).SerializeToString()
    for length in range(1, len(whole)):
        assert "truncated" in refusal(write(tmp_path / "m", whole[:length])).replace(str(tmp_path), ""), (
            length
        )


@pytest.mark.parametrize("location", ["my weights.bin", "sub\\w.bin", "./sub/../sub/w.bin", "a..b"])
def test_side_files_are_found_beside_the_model(tmp_path, location):
    for name in ("my weights.bin", "sub/w.bin", "a..b"):
        write(tmp_path / "a folder" / name, b"abc" + WEIGHTS.tobytes())
    assert (
        result(write(tmp_path / "a folder" / "MODEL.OnNx", external_model(location, offset=3)))
        == WEIGHTS.tolist()
    )


def test_a_hub_cache_of_links(tmp_path):
    write(tmp_path / "blobs" / "1f", external_model("model.onnx_data"))
    write(tmp_path / "blobs" / "2e", WEIGHTS.tobytes())
    (snapshot := tmp_path / "snapshots" / "main" / "onnx").mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1f")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/2e")
    assert result(snapshot / "model.onnx") == WEIGHTS.tolist()


def test_a_link_to_a_model_finds_the_weights_beside_its_target(tmp_path):
    write(tmp_path / "real" / "w", WEIGHTS.tobytes())
    (tmp_path / "link").symlink_to(write(tmp_path / "real" / "m", external_model("w")))
    assert result(tmp_path / "link") == WEIGHTS.tolist()


def test_weights_past_4_gib(tmp_path):
    with open(tmp_path / "w", "wb") as file:
        file.seek(offset := 2**32 + 8)
        file.write(WEIGHTS.tobytes())
    assert result(write(tmp_path / "m", external_model("w", offset=offset, length=24))) == WEIGHTS.tolist()


@pytest.mark.parametrize(
    ("location", "phrase"),
    [
        ("{root}/other", "absolute"),
        ("C:\\other", "absolute"),
        ("../other", "climbs"),
        ("sub\\..\\..\\other", "climbs"),
        ("link", "outside"),
        ("", "not a file name"),
        (".", "not a regular file"),
    ],
)
def test_weights_outside_the_folder_are_refused(tmp_path, location, phrase):
    other = write(tmp_path / "other", WEIGHTS.tobytes())
    model = write(tmp_path / "model" / "m", external_model(location.format(root=tmp_path)))
    (tmp_path / "model" / "link").symlink_to(other)
    assert phrase in refusal(model).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("contents", "fields", "phrase"),
    [
        (None, {}, "is missing"),
        (b"", {}, "too short"),
        (bytes(23), {}, "too short"),
        (bytes(24), {"offset": 2**64 - 8}, "too short"),
        (bytes(24), {"offset": -1}, "not a size"),
        (bytes(24), {"length": 20}, "takes 24 bytes"),
        (LFS_POINTER, {}, "Git LFS pointer"),
        (HTML, {}, "HTML page"),
    ],
)
def test_bad_weights_files(tmp_path, contents, fields, phrase):
    if contents is not None:
        write(tmp_path / "w.bin", contents)
    assert phrase in refusal(write(tmp_path / "m", external_model("w.bin", **fields)))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "data_type", [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16, 17, 18, 19, 20, 21, 22, 23]
)
def test_initializers_of_each_type_and_encoding(data_type, raw):
    values = np.array([1, -2, 3]).astype(helper.tensor_dtype_to_np_dtype(data_type))
    tensor = numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", data_type, [3], values)
    model = model_from_text("g () => (double[3] y) { y = Cast<to = 11>(w) }", 23)
    model.graph.initializer.append(tensor)
    assert result(model) == values.astype(np.float64).tolist()


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    model = model_from_text("g () => (float[2, 3] y) { y = Identity(w) }")
    parts = numpy_helper.from_array(np.float32([7, 8]), "w"), numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert result(model) == [[0, 7, 0], [0, 0, 8]]


def test_unsorted_nodes_stale_shapes_and_unnamed_dimensions():
    model = model_from_text("""g (float[-1, ?] x, float[1] w) => (float[9, 9, 9] y)
        <float[1] w = {2}, float[4] a> { y = Neg(b)  b = Mul(a, w)  a = Abs(x) }""")
    assert result(model, {"x": np.float32([[1, -2, 3]])}) == [[-2, -4, -6]]


def test_an_input_with_no_shape_asks_for_one():
    model = model_from_text("g (float[] x) => (float[] y) { y = Neg(x) }")
    assert "--input-dim" in refusal(model)
    assert result(model, {"x": np.float32([1])}, map_input_dims={"x": [1]}) == [-1]


def test_all_unsupported_operators_are_listed_at_once():
    message = refusal(
        model_from_text("""g (bool c, float[1] x) => (float[1] y) {
            a = Frobnicate(x)  b = acme.Twiddle(a)  d = Frobnicate(b)
            y = If(c) <then_branch = t () => (float[1] r) { r = Hidden(d) },
                       else_branch = e () => (float[1] r) { r = Neg(d) }> }""")
    )
    assert all(
        part in message for part in ("3 unsupported", "Frobnicate", "1 more", "acme.Twiddle", "Hidden")
    ), message


@pytest.mark.parametrize(
    ("body", "phrases"),
    [
        ("y = Neg(z)  z = Abs(y)", ["cycle"]),
        ("y = Neg(ghost)", ['"y" (Neg)', '"ghost" is undefined']),
        ("y = Neg(x)  y = Abs(x)", ["defined twice"]),
        ("y = Add(x)", ["(Add)", "input 1", "missing"]),
        ("y = MatMul(x, x)", ["(MatMul)", "{2, 3}"]),
        ("y = Softmax<axis = 2>(x)", ["(Softmax)", "no axis 2"]),
        ("y = Softmax<axis = 1.0>(x)", ['"axis" must be an integer']),
        ('y = Gelu<approximate = "fast">(x)', ['"fast"', "none, tanh"]),
        ('y = Einsum<equation = "ijk->i">(x)', ["ijk", "{2, 3}"]),
        ("y = MaxPool<kernel_shape = [2]>(x)", ["(MaxPool)", "window sizes"]),
        ("y = Cast<to = 8>(x)", ["strings"]),
        ("s = Constant<value_ints = [1000000000, 1000000000]>()  y = ConstantOfShape(s)", ["too large"]),
        (f"s = Constant<value_ints = {[1] * 40}>()  y = Expand(x, s)", ["rank 40", "limit"]),
    ],
)
def test_a_broken_graph_is_explained(body, phrases):
    message = refusal(model_from_text(f"g (float[2, 3] x) => (float[2, 3] y) {{ {body} }}", 20))
    assert all(phrase in message for phrase in phrases), message


def test_an_opset_from_the_future():
    assert "opset 999" in refusal(model_from_text("g (float x) => (float y) { y = Neg(x) }", 999))


def with_functions(bodies: list[str]) -> onnx.ModelProto:
    header = 'opset_import: ["": 18, "m": 1]'
    functions = (f'<domain: "m", {header}> f{i} (x) => (y) {{ {body} }}' for i, body in enumerate(bodies))
    graph = "g (float x) => (float y) { y = m.f0(x) }"
    return onnx.parser.parse_model(f"<ir_version: 10, {header}> {graph} {' '.join(functions)}")


def test_functions_that_never_end_are_refused():
    assert "recursive" in refusal(with_functions(["y = m.f1(x)", "y = m.f0(x)"]))
    doubling = [f"t = m.f{i + 1}(x)  y = m.f{i + 1}(t)" for i in range(50)]
    assert "nodes" in refusal(with_functions([*doubling, "y = Neg(x)"]))
    assert "nested" in refusal(with_functions([*(f"y = m.f{i + 1}(x)" for i in range(100)), "y = Neg(x)"]))


def test_deep_subgraphs_are_refused(tmp_path):
    def field(number: int, payload: bytes) -> bytes:
        size = len(payload)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + payload

    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    assert "nested" in refusal(write(tmp_path / "m", b"\x08\x08" + field(7, graph)))
