"""A rewrite of your own: x @ a + x @ b becomes x @ (a + b), which is one product in place of two."""

import numpy as np

import graphkiln
from graphkiln import match


def product(weights: str) -> match.matcher:
    """Both products bind "x", so they must have the same left operand."""
    operands = match.args(match.any().bind("x"), match.name("@literal").bind(weights))
    return match.name("dot")(match.used_once(), operands)


def merge_products(m: graphkiln.module) -> int:
    """Works on a parsed model too. Returns how many sums it rewrote."""

    def merge(found: match.result) -> graphkiln.instruction_ref:
        total = np.asarray(found["a"].get_literal()) + np.asarray(found["b"].get_literal())
        return m.add_instruction(graphkiln.op("dot"), [found["x"], m.add_literal(total)])

    return match.rewrite(m, match.name("add")(match.args(product("a"), product("b"))), merge)


def main() -> None:
    program = graphkiln.program()
    m = program.get_main_module()
    x = m.add_parameter("x", graphkiln.shape(lens=[1, 2]))
    a, b = (m.add_literal(np.array(w, np.float32)) for w in ([[1, 2], [3, 4]], [[10, 0], [0, 10]]))
    products = [m.add_instruction(graphkiln.op("dot"), [x, weights]) for weights in (a, b)]
    m.add_return([m.add_instruction(graphkiln.op("add"), products)])

    print(f"Before:\n{program}")
    print(f"Rewrote {merge_products(m)}:\n{program}")
    program.compile(graphkiln.get_target("cpu"))
    print(program.run({"x": np.ones((1, 2), np.float32)})[0].tolist())


if __name__ == "__main__":
    main()
