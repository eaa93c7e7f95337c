"""Freezes graphs with TensorFlow, and saves its results at two input shapes beside each.

usage: freeze_tensorflow.py FOLDER [--full]

The small graphs are those in tests/tensorflow. With --full it writes Keras's own MobileNetV2, ResNet-50 and
EfficientNet instead, with random weights; test_tensorflow.py checks such a folder when run as a script.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

RANDOM = np.random.default_rng(0)


def real(*shape: int) -> np.ndarray:
    return RANDOM.normal(size=shape).astype(np.float32)


def freeze(folder: Path, name: str, function, *input_sets: list[np.ndarray]) -> None:
    """The dimensions in which the sets of inputs differ stay open."""
    specs = [
        tf.TensorSpec(
            [a if a == b else None for a, b in zip(x.shape, y.shape, strict=True)], x.dtype, f"x{i}"
        )
        for i, (x, y) in enumerate(zip(*input_sets, strict=True))
    ]
    frozen = convert_variables_to_constants_v2(
        tf.function(function, autograph=False).get_concrete_function(*specs)
    )
    (folder / f"{name}.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    arrays = {}
    for number, inputs in enumerate(input_sets):
        results = frozen(*map(tf.constant, inputs))
        for tensor, value in zip(frozen.inputs + frozen.outputs, inputs + results, strict=True):
            arrays[f"{number} {tensor.op.name}"] = np.asarray(value)
    np.savez_compressed(folder / f"{name}.npz", **arrays)


def with_statistics(model: keras.Model, image: np.ndarray):
    """Fits the batch norms to an image, so that activations neither vanish nor explode."""
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(image, training=True)
    return lambda x: model(x, training=False)


def small_mobilenet() -> keras.Model:
    image = keras.Input((None, None, 3))
    x = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(8, 3, 2, "same")(image)))
    for stride in (1, 2):
        y = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(16, 1)(x)))
        y = layers.ReLU(6)(layers.DepthwiseConv2D(3, stride, "same")(y))
        y = layers.Conv2D(8, 1)(y)
        x = x + y if stride == 1 else y
    return keras.Model(image, layers.Dense(5, "softmax")(layers.GlobalAveragePooling2D()(x)))


def small_resnet() -> keras.Model:
    image = keras.Input((None, None, 3))
    x = layers.Conv2D(8, 7, 2)(layers.ZeroPadding2D(3)(image))
    x = layers.MaxPooling2D(3, 2, "same")(layers.ReLU()(layers.BatchNormalization()(x)))
    y = layers.Conv2D(12, 3, padding="same")(layers.Conv2D(4, 1, 2, activation="relu")(x))
    x = layers.ReLU()(layers.BatchNormalization()(y) + layers.Conv2D(12, 1, 2)(x))
    return keras.Model(image, layers.Dense(5)(layers.GlobalAveragePooling2D()(x)))


def small_bert():
    words, positions = layers.Embedding(30, 16), layers.Embedding(20, 16)
    attention, norms = layers.MultiHeadAttention(2, 8), [layers.LayerNormalization() for _ in range(3)]
    up, down, pool = layers.Dense(32, "gelu"), layers.Dense(16), layers.Dense(16, "tanh")

    def encode(ids, mask):
        x = norms[0](words(ids) + positions(tf.range(tf.shape(ids)[1])))
        x = norms[1](x + attention(x, x, attention_mask=mask[:, None, :] > 0))
        x = norms[2](x + down(up(x)))
        return x, pool(x[:, 0])

    return encode


def array_operators(x, i):
    n = tf.shape(x)[0]
    return [
        x[..., ::-2],
        x[None, -1, 1:, None],
        x[:, :-1, 2],
        x[..., None, 1],
        x[n - 1 :],
        tf.slice(x, [1, 0, 2], [-1, 2, 3]),
        *tf.split(x, 2, 2),
        *tf.split(x, [1, -1, 2], -1),
        *tf.unstack(x, axis=1),
        tf.stack([x, x], -2),
        tf.concat([x, tf.ones_like(x)], 0),
        tf.squeeze(tf.expand_dims(x, 1), [1]),
        tf.reshape(tf.transpose(x, [2, 0, 1]), [-1, n]),
        tf.tile(x, [2, 1, 1]),
        tf.reverse(x, [0, 2]),
        tf.pad(x, [[0, 1], [2, 0], [0, 0]], constant_values=3),
        tf.pad(x, [[0, 0], [2, 1], [0, 3]], "REFLECT"),
        tf.gather(x, i, axis=1),
        tf.gather(x, i, axis=2, batch_dims=1),
        tf.gather_nd(x, i),
        tf.one_hot(i - 1, 3, axis=1),
        tf.fill([n, 2], 7),
        tf.where(x > 1),
        *tf.math.top_k(x, 2),
        tf.stop_gradient(tf.cast(x * 3, tf.int32)),
        tf.size(x),
        tf.broadcast_to(i[0], [n, 2]),
        tf.constant([1, 2], tf.float16, [2, 1]) * tf.ones([2, 3], tf.float16),
    ]


def math_operators(x, i):
    y = tf.reverse(x, [2])
    return [
        tf.add_n([x, y, x]),
        tf.raw_ops.Add(x=x, y=y),
        tf.math.squared_difference(x, y),
        tf.pow(tf.abs(x), y),
        tf.math.rsqrt(x * x + 1),
        tf.sigmoid(x) / tf.exp(y),
        tf.nn.relu6(x * 5),
        tf.nn.elu(x),
        tf.nn.selu(x),
        tf.nn.leaky_relu(x),
        tf.nn.softplus(x),
        tf.nn.log_softmax(x),
        (i - 3) // 2,
        (i - 3) % -2,
        x // 0.7,
        tf.reduce_all(x <= 1.5, [0, 2]),
        tf.reduce_any(x > y, -1, True),
        tf.reduce_mean(x, [1]),
        tf.reduce_prod(i),
        tf.argmax(x, 1),
        tf.argmin(x, -1, tf.int32),
        tf.cumsum(x, 1, True, True),
        tf.where(x != y, x, 0.5),
        tf.compat.v1.where(i[:, 0] > 0, x, y),
        tf.matmul(x[0], y[1], transpose_a=True),
        tf.matmul(x, y[0], adjoint_b=True),
        tf.raw_ops.BatchMatMul(x=x, y=y, adj_x=True),
        tf.einsum("abc,adc->db", x, y),
    ]


def layer_operators(x):
    nn, v1, w, c = tf.nn, tf.compat.v1, real(3, 2, 4, 2), np.abs(real(4))
    shape = tf.shape(x)
    norm = {"x": x, "scale": c, "offset": -c, "mean": c / 2, "variance": c}
    return [
        nn.conv2d(x, w, [2, 3], "SAME"),
        nn.conv2d(x, w, 1, [[0, 0], [2, 0], [1, 1], [0, 0]], dilations=2),
        nn.atrous_conv2d(x, w, 2, "SAME"),
        nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "VALID"),
        nn.conv2d_transpose(x[..., :2], w, [shape[0], shape[1] * 2, shape[2] * 2 - 1, 4], 2),
        nn.avg_pool2d(x, 3, 2, "SAME"),
        nn.max_pool2d(x, [2, 3], [1, 2], "VALID"),
        nn.bias_add(x, c),
        tf.raw_ops.FusedBatchNorm(**norm, is_training=False)[0],
        tf.raw_ops.FusedBatchNormV3(**norm, is_training=True)[0],
        tf.image.resize(x, [4, 9]),
        tf.image.resize(x, [4, 9], "nearest"),
        v1.image.resize_bilinear(x, [4, 9]),
        v1.image.resize_nearest_neighbor(x, [4, 9], align_corners=True),
        nn.depth_to_space(x, 2),
    ]


def main(folder: Path, full: bool) -> None:
    keras.utils.set_random_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    if full:
        for name in ("MobileNetV2", "ResNet50", "EfficientNetB0"):
            model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
            function = with_statistics(model, real(2, 224, 224, 3))
            freeze(folder, name, function, [real(1, 224, 224, 3)], [real(2, 224, 224, 3)])
        return
    for name, model in (("mobilenet", small_mobilenet()), ("resnet", small_resnet())):
        freeze(
            folder,
            name,
            with_statistics(model, real(2, 20, 20, 3)),
            [real(1, 17, 16, 3)],
            [real(2, 12, 21, 3)],
        )
    texts = [RANDOM.integers(0, 30, shape, np.int32) for shape in ((1, 7), (3, 12))]
    freeze(folder, "bert", small_bert(), *([ids, (ids > 5).astype(np.int32)] for ids in texts))
    sets = [[real(n, 3, 6), RANDOM.integers(0, 2, (n, 2), np.int32)] for n in (2, 3)]
    freeze(folder, "arrays", array_operators, *sets)
    freeze(folder, "math", math_operators, *sets)
    freeze(folder, "layers", layer_operators, [real(1, 5, 6, 4)], [real(2, 6, 7, 4)])


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--full" in sys.argv)
