"""Building, inspecting and rewriting programs."""

import gc

import numpy as np
import pytest
import rewrite
from support import CASES, compiled, model_from_text, oracle, relative_rms, run

import graphkiln as gk
from graphkiln import match, op

pytestmark = pytest.mark.filterwarnings("ignore::graphkiln.CompileWarning")
X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
Dimension = gk.shape.dynamic_dimension


def start():
    program = gk.program()
    m = program.get_main_module()
    return program, m, m.add_parameter("x", gk.shape(lens=[2, 3]))


def results(program, target="ref", **inputs):
    program.compile(gk.get_target(target))
    return run(program, inputs)


def names(m):
    return [ins.name() for ins in m]


def from_script(program):
    script = {}
    exec(program.to_py(), script)
    return script["p"]


def test_a_program_prints_as_in_migraphx(capsys):
    program = gk.program()
    m = program.get_main_module()
    x = m.add_parameter("x", gk.shape(type="half", lens=[9, 4096, 64]))
    m.add_return([m.add_instruction(op("slice", axes=[0], starts=[0], ends=[5]), [x])])
    lines = (
        "x = @param:x -> half_type, {9, 4096, 64}, {262144, 64, 1}\n"
        "@1 = slice[axes={0},starts={0},ends={5}](x) -> half_type, {5, 4096, 64}, {262144, 64, 1}\n"
        "@2 = @return(@1)\n"
    )
    assert (repr(m), repr(program)) == (lines, f'module: "main"\n{lines}')
    m.print()
    program.print()
    assert capsys.readouterr().out.count(lines) == 2


def test_instructions_tell_of_themselves():
    program, m, x = start()
    literal = m.add_literal(X.T)
    product = m.add_instruction(op("dot"), [x, literal])
    del program
    gc.collect()
    assert list(m) == [x, literal, product]
    assert len({*m, *m}) == 3
    assert (product.name(), product.shape(), product.inputs()) == ("dot", gk.shape(lens=[2, 2]), [x, literal])
    assert (x.outputs(), x.op().values()) == ([product], {"parameter": "x"})
    np.testing.assert_array_equal(literal.get_literal(), X.T)
    with pytest.raises(gk.InvalidInputError, match="expected a @literal"):
        product.get_literal()


def test_operators_and_macros_keep_their_attributes():
    pooling = op("pooling", mode=op.pooling_mode.max, lengths=np.array([2, 2]), stride=(2, np.int64(1)))
    assert pooling.name() == "pooling"
    assert pooling.values().items() >= {"mode": 1, "lengths": [2, 2], "stride": [2, 1], "lp_order": 2}.items()
    assert op("pad", value=-np.inf).values()["value"] == -np.inf
    gemm = gk.macro("gemm", alpha=2.0)
    assert (gemm.name(), gemm.options()) == ("gemm", {"alpha": 2.0})


def test_without_a_return_the_last_instruction_is_the_result(target):
    program, m, x = start()
    m.add_instruction(op("neg"), [x])
    m.add_literal(X)
    np.testing.assert_array_equal(results(program, target, x=X), [-X])


def test_an_edit_after_compiling_needs_a_new_compile(target):
    program, m, x = start()
    negated = m.add_instruction(op("neg"), [x])
    m.add_return([negated])
    assert len(results(program, target, x=X)) == 1
    m.replace_return([negated, m.add_instruction(op("abs"), [x])])
    assert not program.is_compiled()
    np.testing.assert_array_equal(results(program, target, x=X), [-X, abs(X)])


def test_a_trace_callback_may_read_the_module():
    program = compiled(LAYERS, "ref")
    seen = []
    program.run_trace(ROWS, lambda info: seen.append(names(program.get_main_module())))
    assert seen[-1][-2:] == ["tanh", "@return"]


def test_insertion_keeps_its_place():
    _, m, x = start()
    last = m.add_instruction(op("neg"), [x])
    m.insert_macro(last, gk.macro("gelu_erf"), [x])
    m.insert_instruction(last, op("abs"), [x])
    assert names(m) == ["@param", "gelu_erf", "abs", "neg"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m, x: op("doot"), 'no operator "doot"'),
        (lambda m, x: op("gemm"), "there is a macro"),
        (lambda m, x: op("transpose", perm=[1, 0]), 'no attribute "perm": it has permutation'),
        (lambda m, x: op("transpose", permutation=object()), "cannot be a object"),
        (lambda m, x: m.add_instruction(op("transpose", permutation="ab"), [x]), "expected an integer"),
        (lambda m, x: m.add_instruction(op("transpose", permutation=[0, 0]), [x]), "transpose"),
        (lambda m, x: m.add_instruction(op("add"), [x]), "takes 2 operands, but got 1"),
        (lambda m, x: m.add_instruction(op("dot"), [x, x]), r"dot\(float_type, \{2, 3\}"),
        (lambda m, x: m.add_instruction(op("reshape", dims=[5]), [x]), "reshape"),
        (lambda m, x: m.add_instruction(op("neg"), [start()[2]]), "another program"),
        (lambda m, x: m.add_instruction(op("neg"), x), "expected Iterable"),
        (lambda m, x: m.add_instruction("neg", [x]), "expected op"),
        (lambda m, x: m.add_instruction(op("if"), [x], [m, m]), 'cannot run module "main"'),
        (lambda m, x: m.add_parameter("x", x.shape()), 'already has a parameter "x"'),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(mistake, message):
    program, m, x = start()
    m.add_return([m.add_instruction(op("neg"), [x])])
    program.compile(gk.get_target("ref"))
    before = repr(m)
    with pytest.raises(gk.InvalidInputError, match=message):
        mistake(m, x)
    assert repr(m) == before
    np.testing.assert_array_equal(run(program, {"x": X}), [-X])


def test_one_compile_serves_dynamic_dimensions_within_their_range(target):
    program = gk.program()
    m = program.get_main_module()
    x = m.add_parameter("x", gk.shape(dyn_dims=[Dimension(1, 4), Dimension(3, 3)]))
    y = m.add_parameter("y", x.shape())
    bias = m.add_instruction(op("multibroadcast"), [m.add_literal(X[0]), x])
    m.add_return([m.add_instruction(op("add"), [m.add_instruction(op("mul"), [x, y]), bias])])
    assert [(d.min, d.max) for d in program.get_output_shapes()[0].dyn_dims()] == [(1, 4), (3, 3)]
    assert from_script(program) == program
    program.compile(gk.get_target(target))
    for rows in (X, X[:1]):
        np.testing.assert_array_equal(run(program, {"x": rows, "y": rows}), [rows * rows + X[0]])
    for x_rows, y_rows in ((5, 5), (2, 3)):
        with pytest.raises(gk.InvalidInputError):
            program.run({"x": np.ones((x_rows, 3), np.float32), "y": np.ones((y_rows, 3), np.float32)})


def test_the_sides_of_an_if_use_outer_instructions(target):
    program, m, x = start()
    sides = [program.create_module(name) for name in ("then", "else")]
    for side, name in zip(sides, ("neg", "abs"), strict=True):
        side.add_return([side.add_instruction(op(name), [x])])
    choice = m.add_instruction(op("if"), [m.add_parameter("flag", gk.shape("bool", [1]))], sides)
    m.add_return([m.add_instruction(op("get_tuple_elem", index=0), [choice])])
    assert from_script(program) == program
    program.compile(gk.get_target(target))
    for flag, want in ((True, -X), (False, abs(X))):
        np.testing.assert_array_equal(run(program, {"x": X, "flag": np.array([flag])}), [want])


def test_a_loop_carries_and_stacks_past_max_iterations(target):
    program, m, x = start()
    body = program.create_module("body")
    body.add_parameter("iteration", gk.shape("int64", [1]))
    goes_on = body.add_parameter("goes_on", gk.shape("bool", [1]))
    total = body.add_instruction(op("add"), [body.add_parameter("total", x.shape()), x])
    body.add_return([goes_on, total, total])
    counters = [m.add_literal(np.array([12])), m.add_literal(np.array([True]))]
    m.add_return([m.add_instruction(op("loop"), [*counters, x], [body])])
    last, stacked = results(program, target, x=X)
    np.testing.assert_array_equal(last, 13 * X)
    np.testing.assert_array_equal(stacked, [i * X for i in range(2, 14)])


@pytest.mark.parametrize("name", ["pointwise", "group"])
def test_a_module_can_be_applied_in_place(name):
    program, m, x = start()
    body = program.create_module("body")
    body.add_instruction(op("mul"), [body.add_parameter("x0", gk.shape(lens=[1]))] * 2)
    m.add_instruction(op(name), [x], [body])
    np.testing.assert_array_equal(results(program, x=X), [X * X])


def test_a_recurrent_layer_gives_its_last_states():
    program = gk.program()
    m = program.get_main_module()
    lens = [[3, 1, 2], [1, 8, 2], [1, 8, 2]]
    operands = [m.add_literal(gk.generate_argument(gk.shape(lens=each), 1)) for each in lens]
    layer = m.add_instruction(op("lstm", hidden_size=2), [*operands, m.add_instruction(op("undefined"), [])])
    m.add_return(
        [layer, *(m.add_instruction(op(f"rnn_last_{kind}_output"), [layer]) for kind in ("hs", "cell"))]
    )
    states, hidden, cell = results(program)
    np.testing.assert_array_equal(hidden, states[-1])
    # The hidden state is the cell's tanh times a gate in (0, 1).
    assert ((hidden / np.tanh(cell) > 0) & (hidden / np.tanh(cell) < 1)).all()


def test_random_numbers_fill_an_allocation(target):
    program = gk.program()
    m = program.get_main_module()
    room = m.add_instruction(op("allocate", shape=gk.shape(lens=[2000])), [])
    m.add_instruction(op("random_uniform"), [m.add_instruction(op("random_seed"), []), room])
    (draws,) = results(program, target)
    assert 0 <= draws.min() < 0.05 < 0.95 < draws.max() < 1


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir() if path.is_dir()))
def test_a_parsed_model_survives_editing_and_its_own_script(case):
    path = CASES / case / "model.onnx"
    original, edited = compiled(path, "ref"), gk.parse_onnx(path)
    assert edited == original
    m = edited.get_main_module()
    m.replace_return(list(m)[-1].inputs())
    assert edited.get_output_names() == original.get_output_names()
    inputs = original.generate_inputs()
    want = run(original, inputs)
    for got, expected in zip(results(edited, **inputs), want, strict=True):
        np.testing.assert_array_equal(got, expected)
    # A script has generated values in place of large weights.
    again = results(from_script(edited), **inputs)
    assert [(x.dtype, x.ndim) for x in again] == [(x.dtype, x.ndim) for x in want]


LAYERS = model_from_text("""
    layers (float[batch, 2] x) => (float[batch, 2] y)
    <float[2, 2] a = {1, 2, 3, 4}, float[2, 2] b = {5, 6, 7, 9}> {
        first = MatMul(x, a)
        second = MatMul(x, b)
        sum = Add(first, second)
        y = Tanh(sum)
    }""")
ROWS = {"x": X.reshape(3, 2) / 50}


def test_the_example_rewrites_a_parsed_model(target, capsys):
    program = gk.parse_onnx_buffer(LAYERS.SerializeToString())
    assert rewrite.merge_products(program.get_main_module()) == 1
    assert names(program.get_main_module()) == ["@param", "@literal", "dot", "tanh", "@return"]
    assert relative_rms(results(program, target, **ROWS)[0], oracle(LAYERS).run(None, ROWS)[0]) < 1e-5
    rewrite.main()
    assert capsys.readouterr().out.endswith("[14.0, 16.0]\n")


def test_an_edit_keeps_what_quantizing_did():
    program = gk.parse_onnx_buffer(LAYERS.SerializeToString())
    m = program.get_main_module()
    old = next(iter(m))
    gk.quantize_fp16(program)
    with pytest.raises(gk.InvalidInputError, match="before it was quantized"):
        m.add_instruction(op("neg"), [old])
    m.replace_return([m.add_instruction(op("neg"), list(m)[-1].inputs())])
    assert "half_type" in repr(program)
    assert relative_rms(-results(program, "cpu", **ROWS)[0], oracle(LAYERS).run(None, ROWS)[0]) < 1e-2


def test_a_built_program_is_saved_and_compared():
    def build(value):
        program, m, x = start()
        m.add_macro(gk.macro("mul"), [x, m.add_literal(np.full(30, value, np.float32)[:, None, None])])
        return program

    assert gk.load_buffer(gk.save_buffer(build(1))).sort() == build(1)
    assert build(1) != build(2)
    assert build(1) != gk.program()


def test_matchers_compose():
    _, m, x = start()
    one = m.add_literal(np.ones_like(X))
    turned = m.add_instruction(op("transpose", permutation=[1, 0]), [x])
    total = m.add_instruction(op("add"), [x, one])
    difference = m.add_instruction(op("sub"), [total, total])
    end = m.add_return([difference, turned])
    literal, add = match.name("@literal"), match.name("add")

    def matching(pattern):
        return [ins for ins in m if pattern.match(ins)]

    assert matching(add(match.args(literal, match.any()))) == [total]
    assert matching(match.arg(1)(literal)) == [total]
    assert matching(match.arg(0)(literal)) == []
    assert matching(match.either_arg(0, 1)(literal, match.name("@param"))) == [total]
    assert matching(match.any_of(literal, add)) == matching(match.name("add", "@literal")) == [one, total]
    assert matching(match.all_of(match.used_once(), match.standard_shape())) == [one, difference]
    assert matching(match.none_of(match.used_once())) == [x, total, end]
    assert matching(match.args(match.any().bind("x"), match.any().bind("x"))) == [difference]
    found = add(match.args(literal.bind("bias"), match.any().bind("x"))).match(total)
    assert (found.root, found["bias"], found["x"]) == (total, one, x)


def test_a_replacement_may_use_what_it_replaces_but_not_change_its_shape():
    program, m, x = start()
    negated = m.add_instruction(op("neg"), [x])
    m.add_return([negated])
    with pytest.raises(gk.InvalidInputError, match="cannot replace neg"):
        m.replace_instruction(negated, m.add_literal(X.T))
    assert match.rewrite(m, match.name("neg"), lambda found: m.add_instruction(op("relu"), [found.root])) == 1
    assert match.rewrite(m, match.name("neg"), lambda found: None) == 0
    np.testing.assert_array_equal(results(program, x=X), [(-X).clip(0)])


def test_sizes_may_be_formulas_of_named_dimensions(target):
    program = gk.program()
    m = program.get_main_module()
    x = m.add_parameter("x", gk.shape(dyn_dims=[Dimension(1, 64, {8}, name="batch"), Dimension(6, 6)]))
    assert m.add_instruction(op("reshape", dims=["2 * batch", 3]), [x]).shape().lens() == [16, 3]
    with pytest.raises(gk.InvalidInputError, match="neither a dynamic dimension"):
        m.add_instruction(op("reshape", dims=["2 * bath", 3]), [x])
    np.testing.assert_array_equal(results(program, target, x=X.reshape(1, 6)), [X])


def test_names_stay_text_in_a_script():
    program = gk.program()
    m = program.get_main_module()
    name = '"); raise SystemExit #\n\\ {} %s \U0001f525'
    m.add_instruction(op("neg"), [m.add_parameter(name, gk.shape(dyn_dims=[Dimension(1, 9, name=name)]))])
    assert from_script(program).get_parameter_names() == [name]
