"""Shows how the time to import and compile grows with the number of nodes.

usage: long_graphs.py [--target cpu|gpu|ref] [NODES...]
"""

import argparse
import time

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import graphkiln

WIDTH = 16


def block(x: str, prefix: str) -> list[onnx.NodeProto]:
    """A residual layer as exporters write it, with shape arithmetic and a weight of its own."""
    steps = [
        ("shape", "Shape", [x]),
        ("flat", "Reshape", [x, "rows"]),
        ("product", "MatMul", ["flat", "weight"]),
        ("biased", "Add", ["product", "bias"]),
        ("gate", "Sigmoid", ["biased"]),
        ("gated", "Mul", ["biased", "gate"]),
        ("back", "Reshape", ["gated", "shape"]),
        ("weights", "Softmax", ["back"]),
        ("sum", "Add", [x, "weights"]),
        ("result", "LayerNormalization", ["sum", "bias"]),
    ]
    shared = (x, "rows", "bias")
    return [
        helper.make_node(
            op, [name if name in shared else prefix + name for name in inputs], [prefix + output]
        )
        for output, op, inputs in steps
    ]


def chain(nodes: int) -> bytes:
    generator = np.random.default_rng(0)
    graph = helper.make_graph(
        [], "chain", [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", "s", WIDTH])], []
    )
    constants = {"rows": np.array([-1, WIDTH]), "bias": generator.random(WIDTH, np.float32)}
    x = "x"
    while len(graph.node) < nodes:
        prefix = f"{len(graph.node)}."
        constants[prefix + "weight"] = generator.random((WIDTH, WIDTH), np.float32)
        graph.node.extend(block(x, prefix))
        x = prefix + "result"
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    graph.output.append(helper.make_empty_tensor_value_info(x))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("nodes", type=int, nargs="*", default=[10_000, 100_000])
    arguments = parser.parse_args()
    print("| nodes | import, s of CPU time | compile, s of CPU time |\n|---|---|---|")
    for nodes in arguments.nodes:
        model = chain(nodes)
        start = time.process_time()
        program = graphkiln.parse_onnx_buffer(model)
        imported = time.process_time()
        program.compile(graphkiln.get_target(arguments.target))
        print(f"| {nodes:,} | {imported - start:.2f} | {time.process_time() - imported:.2f} |", flush=True)


if __name__ == "__main__":
    main()
