"""What ONNX's node tests leave out, against ONNX Runtime: symbolic sizes, older opsets and com.microsoft."""

import itertools

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx_checks import make_model, random_input
from support import compiled, oracle, run

import graphkiln

IMAGE = "float[n, 4, h, w] x"
IMAGE_SIZES = [{"n": 1, "h": 7, "w": 10}, {"n": 2, "h": 12, "w": 5}, {"n": 1, "h": 9, "w": 11}]
MATRIX = "float[n, m] x"
MATRIX_SIZES = [{"n": 3, "m": 7}, {"n": 1, "m": 1}, {"n": 2, "m": 0}, {"n": 6, "m": 2}]
TOKEN_SIZES = [{"n": 2, "s": 5, "p": 3, "t": 8}, {"n": 1, "s": 1, "p": 6, "t": 7}]


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_clamps_its_bounds(check, step):
    bounds = [-(2**63), -9, -2, -1, 0, 1, 3, 2**63 - 2]
    pairs = list(itertools.product(bounds, bounds))
    constants = [f"int64[1] b{i} = {{{bound}}}" for i, bound in enumerate(bounds)]
    constants += ["int64[1] axis = {1}", f"int64[1] step = {{{step}}}"]
    body = " ".join(
        f"y{i} = Slice(x, b{bounds.index(start)}, b{bounds.index(end)}, axis, step)"
        for i, (start, end) in enumerate(pairs)
    )
    check(
        MATRIX,
        body,
        MATRIX_SIZES,
        outputs=" ".join(f"y{i}" for i in range(len(pairs))),
        constants=", ".join(constants),
    )


def test_slice_by_a_size_of_either_sign(check):
    body = """n = Shape<end = 1>(x)  m = Shape<start = 1>(x)  d = Sub(n, m)
        y = Slice(x, d, m, one)  z = Slice(x, one, d, one)"""
    check(MATRIX, body, MATRIX_SIZES, outputs="y z", constants="int64[1] one = {1}")


@pytest.mark.parametrize("divisor", [1, 4, -3])
def test_mod_of_sizes_of_either_sign(check, divisor):
    body = """s = Shape(x)  n = Shape<end = 1>(x)  m = Shape<start = 1>(x)  d = Sub(m, n)  negated = Neg(s)
        y = Mod(negated, k)  z = Mod(d, k)  more = Add(s, one)  w = Mod(d, more)"""
    check(
        MATRIX, body, MATRIX_SIZES, outputs="y z w", constants=f"int64 k = {{{divisor}}}, int64 one = {{1}}"
    )


def test_a_long_chain_of_clamped_sizes_stays_tractable(check):
    layers = (f"s{i} = Slice(x{i}, back, end, one)  x{i + 1} = Concat<axis = 1>(s{i}, x0)" for i in range(40))
    constants = f"int64[1] one = {{1}}, int64[1] back = {{-30}}, int64[1] end = {{{2**63 - 1}}}"
    check("float[n, m] x0", " ".join(layers), MATRIX_SIZES, outputs="x40", constants=constants)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_grows_and_crops(check, mode):
    constants = "int64[8] pads = {0, 0, 2, -1, 0, 0, -2, 3}"
    check(IMAGE, f'y = Pad<mode = "{mode}">(x, pads)', IMAGE_SIZES, constants=constants)


@pytest.mark.parametrize(
    "operator", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1,", "LpPool<p = 3,"]
)
@pytest.mark.parametrize(
    "window",
    [
        "kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1], ceil_mode = 1",
        "kernel_shape = [2, 2], strides = [3, 1], dilations = [2, 1]",
        'kernel_shape = [3, 4], strides = [2, 3], auto_pad = "SAME_UPPER"',
        'kernel_shape = [2, 3], strides = [2, 2], auto_pad = "SAME_LOWER"',
    ],
)
def test_pooling(check, operator, window):
    check(IMAGE, f"y = {operator}{window}>(x)", IMAGE_SIZES)


@pytest.mark.parametrize(
    "attributes",
    [
        "strides = [2, 3], pads = [1, 0, 2, 1], output_padding = [1, 2]",
        'strides = [2, 2], auto_pad = "SAME_UPPER", group = 2',
        'strides = [2, 1], auto_pad = "SAME_LOWER", dilations = [1, 2]',
    ],
)
def test_transposed_convolution(check, attributes):
    check(f"{IMAGE}, float[4, 3, 3, 2] k", f"y = ConvTranspose<{attributes}>(x, k)", IMAGE_SIZES)


@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize(
    "mode",
    [
        '"nearest"',
        '"nearest", nearest_mode = "floor"',
        '"linear"',
        '"cubic"',
        '"linear", antialias = 1, exclude_outside = 1',
    ],
)
def test_resize(check, mode, coordinates):
    resize = f'Resize<mode = {mode}, coordinate_transformation_mode = "{coordinates}">'
    body = f"""
        a = {resize}(x, "", whole)  b = {resize}(x, "", odd)
        lead = Shape<end = 2>(x)  sizes = Concat<axis = 0>(lead, fixed)  c = {resize}(x, "", "", sizes)"""
    constants = "float[4] whole = {1, 1, 2, 3}, float[4] odd = {1, 1, 0.7, 1.5}, int64[2] fixed = {14, 4}"
    check(IMAGE, body, IMAGE_SIZES, outputs="a b c", constants=constants)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, 'y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]>(x)'),
        (7, "y = LogSoftmax<axis = 2>(x)"),
        (8, "y = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0, 4.0]>(x)"),
        (9, "y = Slice<starts = [1, -4], ends = [100, -1], axes = [2, 3]>(x)"),
        (9, "y, z = TopK<k = 2, axis = 1>(x)"),
        (10, "s = Constant<value = float[4] {1, 1, 0.6, 1.7}>() y = Resize(x, s)"),
        (10, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 3, 0], value = 1.5>(x)'),
        (11, "y = Hardmax(x)"),
        (11, "z, y = Split<axis = 1, split = [1, 3]>(x)"),
        (11, "y = ReduceLogSumExp<axes = [-1, 1], keepdims = 0>(x)"),
        (13, "y = LRN<size = 3, alpha = 0.5>(x)"),
        (13, "z, y = MaxPool<kernel_shape = [2, 3], pads = [1, 1, 0, 1], storage_order = 1>(x)"),
        (18, "z, y = Split<axis = 2, num_outputs = 2>(x)"),
        (18, 'y = Einsum<equation = "...ij,...kj->...ki">(x, x)'),
        (18, 'y = Einsum<equation = "abcd,aecd,afgd->gb">(x, x, x)'),
        (18, "s = Constant<value = float[2] {2, 3}>() y = GroupNormalization<num_groups = 2>(x, s, s)"),
        (18, "r = Constant<value = float[2, 5] {0, 1, 2, 9, 7, 0, 3, 3, 30, 4}>()"
             "y = MaxRoiPool<pooled_shape = [2, 3], spatial_scale = 0.5>(x, r)"),
    ],
)  # fmt: skip
def test_each_version_has_its_own_meaning(check, opset, body):
    check(IMAGE, body, IMAGE_SIZES, opset)


@pytest.mark.parametrize(
    "body",
    [
        "y = ReduceSum<keepdims = 0>(x, one)",
        "y = Tile(x, repeats)",
        "y = Trilu(x)",
        "y = CumSum<exclusive = 1, reverse = 1>(x, one)",
        "y = Softmax(x)",
        "y = Flatten<axis = 0>(x)",
    ],
)
def test_empty_and_single_axes(check, body):
    check(MATRIX, body, MATRIX_SIZES, constants="int64[1] one = {1}, int64[2] repeats = {2, 3}")


@pytest.mark.parametrize("side", ["5", "m"])
def test_a_determinant_needs_pivoting(check, side):
    inputs = f"float[n, {side}, {side}] x, float[n, {side}, {side}] keep"
    check(inputs, "r = Relu(keep) t = Mul(x, r) y = Det(t)", [{"n": 20, "m": 5}, {"n": 2, "m": 1}])


@pytest.mark.parametrize(
    ("inputs", "node"),
    [
        ("float[8] b", "BiasGelu(x, b)"),
        ("float[8] b", "FastGelu(x, b)"),
        ("float[8] b", "QuickGelu<alpha = 1.5>(x)"),
        ("float[8] b, float[n, s, 8] k", "SkipLayerNormalization(x, k, b, b, b)"),
        ("float[8] b, float[n, s, 8] k", "SkipSimplifiedLayerNormalization(x, k, b, b)"),
        ("float[n, 3, 8] k", "FusedMatMul<transB = 1, alpha = 0.5>(x, k)"),
        ("float[s, n, 4] k, float[8, n, s] q", "FusedMatMul<transBatchA = 1, transBatchB = 1>(q, k)"),
        ("float[20, 2] c, float[20, 2] d, int64[1] at", "RotaryEmbedding(x, at, c, d)"),
        ("float[20, 1] c, float[20, 1] d, int64[n, s] at",
         "RotaryEmbedding<interleaved = 1, num_heads = 2, rotary_embedding_dim = 2>(x, at, c, d)"),
        ("float[8, 20] w, float[20] b, int32[n, s] mask",
         "Attention<num_heads = 2, qkv_hidden_sizes = [6, 6, 8], scale = 0.1>(x, w, b, mask)"),
        ("float[n, p, 8] k, float[n, p, 4] v, float[20] b, int32[n, p] mask, float[1, 2, s, p] bias",
         "MultiHeadAttention<num_heads = 2, mask_filter_value = -9.0>(x, k, v, b, mask, bias)"),
        ("float[n, 2, p, 4] k, float[n, 2, p, 4] v", "MultiHeadAttention<num_heads = 2>(x, k, v)"),
    ],
)  # fmt: skip
def test_microsoft_operators_on_tokens(check, inputs, node):
    check(f"float[n, s, 8] x, {inputs}", f"y = com.microsoft.{node}", TOKEN_SIZES)


def test_simplified_layer_normalization(check):
    check("float[n, s, 8] x, float[8] b", "y = SimplifiedLayerNormalization(x, b)", TOKEN_SIZES)


def test_microsoft_fused_convolution(check):
    node = 'FusedConv<activation = "Clip", activation_params = [-1.0, 2.0], pads = [1, 1, 1, 1]>(x, k, b, x)'
    check(f"{IMAGE}, float[4, 4, 3, 3] k, float[4] b", f"y = com.microsoft.{node}", IMAGE_SIZES)


def test_microsoft_embeddings(check):
    inputs = """int32[n, s] ids, int32[n, s] kinds, int32[n, s] m,
        float[2, 8] w, float[9, 8] at, float[2, 8] k, float[8] g"""
    body = "y, z = com.microsoft.EmbedLayerNormalization(ids, kinds, w, at, k, g, g, m)"
    check(inputs, body, TOKEN_SIZES, outputs="y z")


@pytest.mark.parametrize(("length", "ends"), [("n", [4, 2]), ("e", [5, 4, 2, 0])])
def test_microsoft_attention_with_lengths(check, length, ends):
    inputs = f"float[n, s, 8] x, float[8, 24] w, float[24] b, int32[{length}] ends"
    sizes = [{"n": 2, "s": 5, "e": 4, "ends": ends}]
    check(inputs, "y = com.microsoft.Attention<num_heads = 2>(x, w, b, ends)", sizes)


def test_microsoft_attention_with_a_past(check):
    inputs = "float[n, s, 8] x, float[8, 24] w, float[24] b, float[2, n, 2, p, 4] past"
    body = 'y, z = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, b, "", past)'
    check(inputs, body, TOKEN_SIZES, outputs="y z")
    inputs = "float[n, s, 8] x, float[n, s, 8] k, float[n, 2, p, 4] past"
    body = """y, z, u = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>
        (x, k, x, "", "", "", past, past)"""
    check(inputs, body, TOKEN_SIZES, outputs="y z u")


@pytest.mark.parametrize(
    "attributes",
    [
        "scale = 0.2",
        "do_rotary = 1",
        "do_rotary = 1, rotary_interleaved = 1",
        "local_window_size = 2",
        "softcap = 2.0, smooth_softmax = 1",
    ],
)
def test_microsoft_grouped_attention(check, attributes):
    inputs = "float[n, s, 128] x, float[n, 2, p, 16] k, float[n, 2, p, 16] v, int32[n] last, int32 total"
    tables = ", c, d" if "rotary" in attributes else ""
    body = f"""y, keys, values =
        com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {attributes}>
        (x, "", "", k, v, last, total{tables})"""
    steps = [
        {"n": 2, "s": 5, "p": 0, "last": [4, 4], "total": 5},
        {"n": 2, "s": 1, "p": 5, "last": [5, 3], "total": 6},
        {"n": 1, "s": 3, "p": 9, "last": [6], "total": 7},
    ]
    check(f"{inputs}, float[12, 8] c, float[12, 8] d", body, steps, outputs="y keys values")


@pytest.mark.filterwarnings("ignore:read_size at")
@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_grouped_attention_grows_its_cache_in_place_unless_it_is_padded(target):
    pasts = ", ".join(f"float[n, 2, p, 16] {name}" for name in ("k0", "v0", "k1", "v1"))
    layer = "com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>"
    body = f"""mask_shape = Shape(mask)  length = Gather(mask_shape, one)  total = Cast<to = 6>(length)
        h, a, b = {layer}(x, "", "", k0, v0, last, total)  both = Concat<axis = 2>(h, h)
        y, c, d = {layer}(both, "", "", k1, v1, last, total)"""
    inputs = f"float[n, s, 128] x, int32[n] last, bool[n, t] mask, {pasts}"
    model = make_model(inputs, body, 21, "y a b c d", "int64 one = {1}")
    reference, program = oracle(model), graphkiln.parse_onnx_buffer(model.SerializeToString())
    program.compile(graphkiln.get_target(target), offload_copy=False)
    assert len(program.get_compile_report().notes) == 1
    generator = np.random.default_rng(0)

    history = [dict.fromkeys(("k0", "v0", "k1", "v1"), np.zeros((2, 2, 0, 16), np.float32))]
    wanted = dict(history[0])
    for total, last in enumerate([[0, 0], [1, 1], [2, 2], [3, 3], [4, 4], [5, 2]], 1):
        feed = {
            "x": generator.standard_normal((2, 1, 128), np.float32),
            "last": np.int32(last),
            "mask": np.ones((2, total), bool),
        }
        before = wanted
        results, expected = program.run(feed | history[-1]), reference.run(None, feed | wanted)
        for got, want in zip(results, expected, strict=True):
            np.testing.assert_allclose(np.array(got), want, rtol=1e-3, atol=1e-4)
        history.append(dict(zip(wanted, results[1:], strict=True)))
        wanted = dict(zip(wanted, expected[1:], strict=True))
    addresses = [past["k1"].data_ptr() for past in history[1:]]
    assert [address == addresses[0] for address in addresses] == [True] * 5 + [False]
    np.testing.assert_allclose(np.array(history[-2]["k1"]), before["k1"], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("fused", "plain"),
    [
        ("BiasAdd(x, b, x)", "t = Add(x, b) y = Add(t, x)"),
        ("BiasSplitGelu(x, b)",
         "t = Add(x, b) l, r = Split<axis = -1, num_outputs = 2>(t) g = Gelu(r) y = Mul(l, g)"),
        ("GroupNorm<groups = 2, activation = 1>(x, b, b)",
         "t = Transpose<perm = [0, 3, 1, 2]>(x) g = GroupNormalization<num_groups = 2>(t, b, b)"
         "s = Sigmoid(g) m = Mul(g, s) y = Transpose<perm = [0, 2, 3, 1]>(m)"),
        ("NhwcConv<strides = [2, 1]>(x, k, b)",
         "t = Transpose<perm = [0, 3, 1, 2]>(x) w = Transpose<perm = [0, 3, 1, 2]>(k)"
         "c = Conv<strides = [2, 1]>(t, w, b) y = Transpose<perm = [0, 2, 3, 1]>(c)"),
    ],
)  # fmt: skip
def test_microsoft_operators_that_onnx_runtime_has_only_on_gpus(target, fused, plain):
    inputs = "float[n, h, w, 4] x, float[4] b, float[4, 2, 3, 4] k"
    model = make_model(inputs, f"y = com.microsoft.{fused}", 21, "y", "")
    generator = np.random.default_rng(0)
    feed = {info.name: random_input(info, IMAGE_SIZES[1], generator) for info in model.graph.input}
    [want] = oracle(make_model(inputs, plain, 21, "y", "")).run(None, feed)
    np.testing.assert_allclose(run(compiled(model, target), feed)[0], want, 1e-3, 1e-4, strict=True)


def test_local_functions_pass_attributes_and_blank_inputs(target):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "mine": 1]>
        g (float[n] x, float low) => (float[n] y, float[n] z)
            { y = mine.outer<slope = 0.5>(x)  z = mine.inner(x, low) }
        <domain: "mine", opset_import: ["": 18, "mine": 1]>
        outer <slope> (x) => (y) { y = mine.inner<alpha: float = @slope>(x) }
        <domain: "mine", opset_import: ["": 18]>
        inner <alpha: float = 0.25> (x, low) => (y)
            { t = LeakyRelu<alpha: float = @alpha>(x)  y = Clip(t, low) }
    """)
    y, z = run(compiled(model, target), {"x": np.float32([-8, -2, 3]), "low": np.float32(-1)})
    assert (y.tolist(), z.tolist()) == ([-4, -1, 3], [-1, -0.5, 3])


@pytest.mark.parametrize(
    "body",
    ["y = GatherElements<axis = 1>(x, i)", "y = GatherND(x, i)", "y = ScatterElements<axis = 1>(x, i, u)"],
)
@pytest.mark.parametrize("index", [3, -4, 2**62])
def test_an_index_out_of_range_never_lands_on_another_row(target, body, index):
    program = compiled(make_model("float[3, 3] x, int64[1, 2] i, float[1, 2] u", body, 18, "y", ""), target)
    feed = {"x": np.ones((3, 3), np.float32), "i": np.int64([[1, index]]), "u": np.ones((1, 2), np.float32)}
    with pytest.raises(graphkiln.InvalidInputError, match="range"):
        run(program, feed)
