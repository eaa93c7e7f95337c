"""Small models with seeded weights and symbolic sizes, and inputs for them."""

import numpy as np
import onnx
from support import model_from_text


def with_weights(graph: str, weights: dict[str, np.ndarray], opset: int = 18) -> onnx.ModelProto:
    model = model_from_text(graph, opset)
    for name, array in weights.items():
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def drawn(seed: int, **shapes: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Weights that keep the size of their input, and small vectors."""
    random = np.random.default_rng(seed)

    def spread(shape):
        return {1: 0.1, 2: shape[0] ** -0.5}.get(len(shape), np.sqrt(2 / np.prod(shape[1:])))

    return {name: random.normal(0, spread(shape), shape) for name, shape in shapes.items()}


def convnet() -> onnx.ModelProto:
    """A stem, pooling, a residual block with a projection, one without, and a classifier."""
    graph = """
        convnet (float[n, 3, h, w] x) => (float[n, 10] y) {
            stem = Conv<pads = [1, 1, 1, 1]>(x, w0, b0)
            a = Relu(stem)
            pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(a)
            first = Conv<pads = [1, 1, 1, 1]>(pooled, w1, b1)
            b = Relu(first)
            second = Conv(b, w2, b2)
            shortcut = Conv(pooled, w3, b3)
            c = Add(second, shortcut)
            stream = Relu(c)
            third = Conv<pads = [1, 1, 1, 1], group = 2>(stream, w4, b4)
            d = Relu(third)
            fourth = Conv(d, w5, b5)
            e = Add(fourth, stream)
            f = Relu(e)
            mean = GlobalAveragePool(f)
            flat = Flatten(mean)
            y = Gemm(flat, w6, b6)
        }"""
    filters = [(16, 3, 3, 3), (16, 16, 3, 3), (32, 16, 1, 1), (32, 16, 1, 1), (16, 16, 3, 3), (32, 16, 1, 1)]
    shapes = {f"w{i}": shape for i, shape in enumerate(filters)}
    shapes |= {f"b{i}": shape[:1] for i, shape in enumerate(filters)}
    return with_weights(graph, drawn(0, **shapes, w6=(32, 10), b6=(10,)))


def transformer(outlier: float = 1) -> onnx.ModelProto:
    """One block. Its norms scale two channels up by `outlier`, and its weights scale them down again."""
    graph = """
        transformer (float[n, t, 64] x) => (float[n, t, 64] y) {
            a = LayerNormalization(x, gain, b0)
            q = MatMul(a, wq)
            k = MatMul(a, wk)
            v = MatMul(a, wv)
            turned = Transpose<perm = [0, 2, 1]>(k)
            scores = MatMul(q, turned)
            scaled = Mul(scores, eighth)
            odds = Softmax(scaled)
            mixed = MatMul(odds, v)
            out = MatMul(mixed, wo)
            stream = Add(x, out)
            b = LayerNormalization(stream, gain, b1)
            up = MatMul(b, wu)
            biased = Add(up, b2)
            active = Gelu(biased)
            down = MatMul(active, wd)
            y = Add(stream, down)
        }"""
    square = dict.fromkeys(("wq", "wk", "wv", "wo"), (64, 64))
    weights = drawn(1, **square, wu=(64, 128), wd=(128, 64), b0=(64,), b1=(64,), b2=(128,))
    gain = np.ones(64)
    gain[[5, 40]] = outlier
    for name in ("wq", "wk", "wv", "wu"):
        weights[name] /= gain[:, None]
    return with_weights(graph, weights | {"gain": gain, "eighth": np.array(0.125)}, opset=20)


def inputs_of(*shapes: tuple[int, ...], seed: int = 0) -> list[dict[str, np.ndarray]]:
    random = np.random.default_rng(seed)
    return [{"x": random.normal(size=shape).astype(np.float32)} for shape in shapes]


IMAGES = inputs_of((4, 3, 16, 16), (2, 3, 12, 20), (1, 3, 9, 9))
TOKENS = inputs_of((4, 24, 64), (2, 50, 64), (1, 1, 64))
UNSEEN_IMAGE, UNSEEN_TOKENS = inputs_of((3, 3, 14, 11), (3, 17, 64), seed=1)
