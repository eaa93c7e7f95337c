"""The reference against ONNX Runtime, on seeded random models with symbolic dimensions.

Each step is kept only if ONNX Runtime runs it, and is compared at once, so a fault is reported with the
shortest model that shows it. For a longer search: test_random_models.py FIRST_SEED COUNT
"""

import random
import sys
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node
from support import compiled, oracle, run

SIZES = [(2, 5), (3, 4), (1, 7)]
MAX_ELEMENTS = 4000


@dataclass
class Term:
    name: str
    nodes: list[onnx.NodeProto]  # All that it depends on.
    values: list[np.ndarray]  # At each of SIZES.


class Maker:
    """Each method whose name starts with `make_` adds nodes on `x` and gives the name of their result."""

    def __init__(self, dice: random.Random, prefix: str, x: Term, y: Term) -> None:
        self.dice, self.prefix, self.x, self.y = dice, prefix, x.name, y.name
        self.rank = x.values[0].ndim
        self.shape = np.min([value.shape for value in x.values], axis=0).tolist()
        self.nodes: list[onnx.NodeProto] = []

    def op(self, kind: str, *inputs: str, **attributes) -> str:
        name = f"{self.prefix}_{len(self.nodes)}"
        self.nodes.append(make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, value, dtype=np.int64) -> str:
        return self.op("Constant", value=onnx.numpy_helper.from_array(np.array(value, dtype)))

    def weights(self, *shape: int) -> str:
        return self.constant(np.random.default_rng(self.dice.getrandbits(32)).normal(size=shape), np.float32)

    def axis(self) -> int:
        return self.dice.randrange(-self.rank, self.rank)

    def ints(self, count: int, low: int, high: int) -> list[int]:
        return [self.dice.randint(low, high) for _ in range(count)]

    def size(self, of: str) -> str:
        """A length computed from a dimension, as exporters compute them."""
        size = self.op("Gather", self.op("Shape", of), self.constant([self.dice.choice([0, -1])]))
        if self.dice.random() < 0.5:
            kind = self.dice.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
            return self.op(kind, size, self.constant([self.dice.choice([1, 2, 3, -2])]))
        real = self.op("Cast", size, to=onnx.TensorProto.FLOAT)
        factor = self.constant([self.dice.choice([0.5, 0.7, 1.5, 2, 3])], np.float32)
        real = self.op(self.dice.choice(["Mul", "Div"]), real, factor)
        return self.op("Cast", self.op(self.dice.choice(["Floor", "Ceil"]), real), to=onnx.TensorProto.INT64)

    def make_unary(self) -> str:
        kinds = ["Relu", "Tanh", "Sigmoid", "Abs", "Erf", "Softplus", "Elu", "HardSwish", "Softsign", "Mish"]
        return self.op(self.dice.choice(kinds), self.x)

    def make_binary(self) -> str:
        return self.op(self.dice.choice(["Add", "Sub", "Mul", "Max", "Min", "MatMul"]), self.x, self.y)

    def make_along_axis(self) -> str:
        return self.op(self.dice.choice(["Softmax", "LogSoftmax", "Flatten"]), self.x, axis=self.axis())

    def make_reduce(self) -> str:
        kind = "Reduce" + self.dice.choice(["Sum", "Mean", "Max", "L2", "LogSumExp"])
        return self.op(kind, self.x, self.constant([self.axis()]), keepdims=self.dice.randint(0, 1))

    def make_cumsum(self) -> str:
        exclusive, reverse = self.ints(2, 0, 1)
        return self.op("CumSum", self.x, self.constant(self.axis()), exclusive=exclusive, reverse=reverse)

    def make_transpose(self) -> str:
        return self.op("Transpose", self.x, perm=self.dice.sample(range(self.rank), self.rank))

    def make_unsqueeze(self) -> str:
        return self.op("Unsqueeze", self.x, self.constant([self.axis()]))

    def make_reshape(self) -> str:
        parts = [self.op("Shape", self.x, start=self.axis()), self.constant([-1])]
        return self.op("Reshape", self.x, self.op("Concat", *self.dice.sample(parts, 2), axis=0))

    def make_expand(self) -> str:
        return self.op(
            "Expand", self.x, self.op("Concat", self.size(self.y), self.constant([1] * self.rank), axis=0)
        )

    def make_slice(self) -> str:
        bounds = [self.size(self.y), self.constant([self.dice.choice([0, 1, -1, -3, 2**40, -(2**40)])])]
        step = self.constant([self.dice.choice([1, 1, 2, -1, -2])])
        return self.op("Slice", self.x, *self.dice.sample(bounds, 2), self.constant([self.axis()]), step)

    def make_concat(self) -> str:
        return self.op("Concat", self.x, self.dice.choice([self.x, self.y]), axis=self.axis())

    def make_gather(self) -> str:
        return self.op("Gather", self.x, self.constant(self.ints(3, -1, 0)), axis=self.axis())

    def make_pad(self) -> str:
        mode = self.dice.choice(["constant", "edge", "reflect"])
        amounts = self.op("Concat", self.size(self.x), self.constant(self.ints(1, 0, 2)), axis=0)
        return self.op("Pad", self.x, amounts, "", self.constant([self.axis()]), mode=mode)

    def make_triangle(self) -> str:
        return self.op(
            "Trilu", self.x, self.constant(self.dice.randint(-2, 2)), upper=self.dice.randint(0, 1)
        )

    def window(self) -> dict:
        """No larger than the image: there, ONNX Runtime counts one window too many."""
        axes = max(self.rank - 2, 1)
        kernel = [min(self.dice.randint(2, 3), size) for size in self.shape[-axes:]]
        pads = [self.dice.randrange(size) for size in kernel * 2]
        return {"kernel_shape": kernel, "strides": self.ints(axes, 1, 2), "pads": pads}

    def make_pool(self) -> str:
        return self.op(self.dice.choice(["MaxPool", "AveragePool"]), self.x, **self.window())

    def make_conv(self) -> str:
        window, channels = self.window(), self.shape[min(1, self.rank - 1)]
        kind, lead = self.dice.choice([("Conv", (2, channels)), ("ConvTranspose", (channels, 2))])
        return self.op(kind, self.x, self.weights(*lead, *window["kernel_shape"]), **window)


MAKERS = [method for name, method in vars(Maker).items() if name.startswith("make_")]


def model_of(nodes: list[onnx.NodeProto]) -> onnx.ModelProto:
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, "m", 4])
    y = onnx.helper.make_empty_tensor_value_info(nodes[-1].output[0])
    graph = onnx.helper.make_graph(nodes, "random", [x], [y])
    return onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 19)])


def expected_values(model: onnx.ModelProto, inputs: list[np.ndarray]) -> list[np.ndarray] | None:
    """None if ONNX Runtime refuses the model, or if its results are no use to build on."""
    quiet = onnxruntime.RunOptions()
    quiet.log_severity_level = 4
    try:
        session = oracle(model)
        values = [session.run(None, {"x": x}, quiet)[0] for x in inputs]
    except Exception:  # ONNX Runtime's errors share no base of their own.
        return None
    usable = all(0 < v.size <= MAX_ELEMENTS and 0 < v.ndim <= 5 and np.abs(v).max() < 100 for v in values)
    return values if usable else None


def check_seed(seed: int) -> int:
    """Gives the number of models compared."""
    dice = random.Random(seed)
    inputs = [np.random.default_rng(seed).normal(size=(n, 3, m, 4)).astype(np.float32) for n, m in SIZES]
    terms = [Term("x", [], inputs)]
    for step in range(12):
        x, y = terms[-1], dice.choice(terms[-3:])
        maker = Maker(dice, f"t{step}", x, y)
        name = dice.choice(MAKERS)(maker)
        nodes = x.nodes + maker.nodes
        model = model_of(nodes)
        if (values := expected_values(model, inputs)) is None:
            continue
        try:
            program = compiled(model, "ref")
            for given, want in zip(inputs, values, strict=True):
                np.testing.assert_allclose(run(program, {"x": given})[0], want, 1e-3, 1e-3, strict=True)
        except Exception as error:
            raise AssertionError(f"seed {seed}: {error}\n{onnx.printer.to_text(model.graph)}") from error
        terms.append(Term(name, nodes, values))
    return len(terms) - 1


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_the_reference_agrees_with_onnx_runtime(first):
    assert sum(map(check_seed, range(first, first + 20))) > 100


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(sum(map(check_seed, range(first, first + count))), "models agree")
