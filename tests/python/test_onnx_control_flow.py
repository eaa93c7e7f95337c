"""Branches, loops, sequences and recurrent layers at symbolic sizes, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx_checks import make_model
from support import compiled, run

import graphkiln

NUMBERS = "int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, bool yes = {1}"
COUNTS = [{"n": 3, "count": 4}, {"n": 1, "count": 1}, {"n": 2, "count": 11}]


def test_the_branches_give_different_shapes(check):
    body = """y = If(c) <then_branch = a () => (float[?, 2] p) { p = Concat<axis = 0>(x, x) },
                       else_branch = b () => (float[?, 2] q) { q = Neg(x) }>"""
    check("float[n, 2] x, bool c", body, [{"n": n, "c": c} for n in (0, 1, 3) for c in (0, 1)])


SQUEEZE = """s = Shape(x) w = Gather(s, one) c = Equal(w, one)
             y = If(c) <then_branch = a () => (float[?] p) { p = Squeeze(x, second) },
                        else_branch = b () => (float[?, ?] q) { q = Identity(x) }>"""


def test_a_branch_on_a_known_size_may_change_the_rank(check):
    check("float[n, 1] x", SQUEEZE, [{"n": 3}], constants=NUMBERS)


def test_a_run_that_would_change_the_rank_is_refused(target):
    program = compiled(make_model("float[n, m] x", SQUEEZE, 19, "y", NUMBERS), target)
    assert run(program, {"x": np.ones((2, 3), np.float32)})[0].shape == (2, 3)
    with pytest.raises(graphkiln.InvalidInputError, match=r"then branch.*pinned"):
        run(program, {"x": np.ones((2, 1), np.float32)})


def test_a_carried_value_grows(check):
    body = """y, sums = Loop(count, yes, x) <body = g (int64 i, bool c, float[?, 2] a)
                                                    => (bool d, float[?, 2] b, float[1, 2] s) {
                d = Identity(c) s = ReduceMean(a, first) t = Tanh(s) b = Concat<axis = 0>(a, t, x) }>"""
    check("float[n, 2] x, int64 count", body, COUNTS, outputs="y sums", constants=NUMBERS)


def test_loops_nest_and_read_outer_values(check):
    body = """y = Loop(count, yes, x) <body = g (int64 i, bool c, float[?] a) => (bool d, float[?] b) {
                d = Identity(c)
                b = Loop(i, yes, a) <body = h (int64 j, bool e, float[?] p) => (bool f, float[?] q) {
                  f = Less(j, one) r = Sin(p) q = Add(r, x) }> }>"""
    check("float[n] x, int64 count", body, COUNTS, constants=NUMBERS)


def test_a_loop_with_no_limit_and_no_condition_ends_when_its_body_says(check):
    body = """last, y = Loop("", "", x) <
                body = g (int64 i, bool c, float[?] a) => (bool d, float[?] b, float[?] s) {
                d = Less(i, count) b = Sin(a) s = Neg(b) }>"""
    check("float[n] x, int64 count", body, COUNTS)


def test_scan_in_both_directions_along_any_axis(check):
    body = """y, all = Scan(s, x, z) <num_scan_inputs = 2, scan_input_axes = [1, 0],
                scan_input_directions = [1, 0],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = g (float[2] a, float[2] p, float q) => (float[2] b, float[2] c) {
                  t = Mul(a, q) b = Add(t, p) c = Neg(b) }>"""
    check("float[2] s, float[2, n] x, float[n] z", body, [{"n": 1}, {"n": 5}], outputs="y all")


COLLECT = """empty = SequenceEmpty()
             list = Loop(count, yes, empty) <body = g (int64 i, bool c, seq(float[?, ?]) a)
                                                      => (bool d, seq(float[?, ?]) b) {
               d = Identity(c) j = Add(i, one) end = Unsqueeze(j, first)
               part = Slice(x, first, end, first) b = SequenceInsert(a, part) }>"""


@pytest.mark.parametrize(
    "use",
    [
        "y = ConcatFromSequence<axis = 0>(list)",
        "y = SequenceLength(list)",
        "last = Sub(count, one) y = SequenceAt(list, last)",
        """more = SequenceInsert(list, x, one) less = SequenceErase(more, zero)
           y = ConcatFromSequence<axis = -2>(less)""",
        """mapped = SequenceMap(list) <body = m (float[?, ?] e) => (float[?] f) {
             f = ReduceSum<keepdims = 0>(e, first) }>
           y = ConcatFromSequence<axis = 1, new_axis = 1>(mapped)""",
    ],
)
def test_a_loop_collects_tensors_of_different_shapes(check, use):
    check("float[n, 3] x, int64 count", f"{COLLECT} {use}", COUNTS, constants=NUMBERS)


def test_stacking_elements_of_different_shapes_is_refused(target):
    body = f"{COLLECT} y = ConcatFromSequence<axis = 0, new_axis = 1>(list)"
    program = compiled(make_model("float[n, 3] x, int64 count", body, 19, "y", NUMBERS), target)
    with pytest.raises(graphkiln.InvalidInputError, match="differ in size on axis 0"):
        run(program, {"x": np.ones((2, 3), np.float32), "count": np.array(2)})


@pytest.mark.parametrize("split", ["", ", two", ", parts"])
def test_splitting_a_symbolic_axis(check, split):
    body = f"""list = SplitToSequence<axis = 1>(x{split})
               y = SequenceAt(list, at) z = ConcatFromSequence<axis = 1>(list)"""
    sizes = [{"n": 5, "k": 3, "parts": [1, 0, 4], "at": -1}, {"n": 4, "k": 2, "parts": [3, 1], "at": 1}]
    check("float[2, n] x, int64[k] parts, int64 at", body, sizes, outputs="y z", constants="int64 two = {2}")


def test_an_optional_that_a_branch_may_leave_empty(check):
    body = """o = If(c) <then_branch = a () => (optional(float[?]) p) { p = Optional(x) },
                       else_branch = b () => (optional(float[?]) q) { q = Optional<type = float[?]>() }>
              has = OptionalHasElement(o)
              y = If(has) <then_branch = d () => (float[?] r) { r = OptionalGetElement(o) },
                           else_branch = e () => (float[?] s) { s = Neg(x) }>"""
    check("float[n] x, bool c", body, [{"n": 3, "c": 0}, {"n": 2, "c": 1}])


CELLS = [
    ("RNN", 1, ""),
    ("RNN", 1, ', activations = ["LeakyRelu", "Elu"], activation_alpha = [0.3, 0.4]'),
    ("GRU", 3, ""),
    ("GRU", 3, ", linear_before_reset = 1"),
    ("LSTM", 4, ""),
    ("LSTM", 4, ", clip = 0.7"),
    ("LSTM", 4, ", input_forget = 1"),
]


@pytest.mark.parametrize(("cell", "lengths"), list(itertools.product(CELLS, ["", "lengths"])))
def test_bidirectional_recurrent_layers(check, cell, lengths):
    name, gates, attributes = cell
    inputs = f"""float[s, n, 2] x, float[2, {gates * 3}, 2] w,
                 float[2, {gates * 3}, 3] r, float[2, {gates * 6}] b, int32[n] lengths,
                 float[2, n, 3] h0, float[2, n, 3] c0, float[2, 9] p"""
    outputs, more = (["y", "h", "c"], ", c0, p") if name == "LSTM" else (["y", "h"], "")
    body = f"""{", ".join(outputs)} = {name}<hidden_size = 3, direction = "bidirectional"{attributes}>
                                       (x, w, r, b, {lengths}, h0{more})"""
    sizes = [{"s": 6, "n": 3, "lengths": [6, 1, 4]}, {"s": 1, "n": 1, "lengths": [1]}]
    check(inputs, body, sizes, outputs=" ".join(outputs))
