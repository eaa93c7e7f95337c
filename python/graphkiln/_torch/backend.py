"""The backend that torch.compile finds under the name "graphkiln"."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.runtime_wrappers import maybe_mark_dynamic_helper
from torch._guards import TracingContext
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

from .decompositions import decompositions, keeping_composites, let_dynamo_trace_fast_paths
from .describe import explain, value_of
from .floats import settling_floats
from .frames import observe_calls
from .gradients import Function, with_gradients
from .options import Options
from .partition import Partition
from .piece import Piece

let_dynamo_trace_fast_paths()


class _IsTraining(Exception):
    """The graph needs gradients, and cannot be run a second time to get them."""


def _is_fixed(value: object) -> bool:
    if not isinstance(value, torch.Tensor):
        return False
    return all(isinstance(size, int) and size > 0 for size in value.shape)


def _partition(module: fx.GraphModule, facts: Any, options: Options, needs_gradients: bool) -> Partition:
    inputs = module.graph.find_nodes(op="placeholder")
    # Tokens that order side effects come before the inputs that the facts are about.
    inputs = inputs[len(inputs) - len(facts.input_info) :]
    static = {
        inputs[place]
        for place in (facts.static_input_indices if options.freeze else ())
        if not facts.input_info[place].mutates_data and _is_fixed(value_of(inputs[place]))
    }
    partition = Partition(module, static, options)
    if needs_gradients:
        tags = [tag for node in partition.reasons for tag in getattr(node.target, "tags", ())]
        if facts.num_mutated_inp_runtime_indices or facts.tokens or torch.Tag.nondeterministic_seeded in tags:
            raise _IsTraining
    if partition.reasons:
        options.report_fallback(explain(partition.reasons))
    return partition


def _needs_no_wrapper(module: fx.GraphModule, facts: Any) -> bool:
    """Whether the ATen graph takes and gives just what Dynamo's does, and has no effects to replay."""
    inputs = module.graph.find_nodes(op="placeholder")
    values = tree_leaves([node.meta.get("example_value") for node in module.graph.nodes])
    return len(inputs) == len(facts.input_info) and not (
        [*module.parameters(), *module.buffers()]
        or any(map(is_traceable_wrapper_subclass, values))
        or any(x.mutates_data or x.mutates_metadata for x in facts.input_info)
        or facts.num_outputs_aliased
        or facts.num_intermediate_bases
        or facts.tokens
        or facts.grad_enabled_mutation is not None
    )


def _unwrapped(forward: Function, facts: Any) -> Function:
    """Open sizes of results are marked, so that a graph that reads them leaves them open from the start."""
    marks = [(place, x.dynamic_dims) for place, x in enumerate(facts.output_info) if x.dynamic_dims]

    def run(*arguments: Any) -> Sequence[Any]:
        results = forward(arguments)
        for place, axes in marks:
            maybe_mark_dynamic_helper(results[place], axes)
        return results

    return run


def _give_head_start(module: fx.GraphModule, aten_module: fx.GraphModule, piece: Piece) -> None:
    """The two graphs take the same inputs. Without weights, Dynamo has little to check."""
    places = {node: place for place, node in enumerate(aten_module.graph.find_nodes(op="placeholder"))}
    if piece.is_asynchronous and piece.weights and piece.tensors and places.keys() >= set(piece.tensors):
        observe_calls(module, [places[node] for node in piece.tensors], piece.announce)


def _compile(
    module: fx.GraphModule, inputs: Sequence[Any], options: Options, needs_gradients: bool
) -> Function:
    direct: Function | None = None

    def compile_aten(aten_module: fx.GraphModule, _: object) -> Any:
        nonlocal direct
        facts = TracingContext.get().fw_metadata
        partition = _partition(aten_module, facts, options, needs_gradients)
        forward = partition.build().forward
        # AOTAutograd's wrappers cost each call tens of microseconds.
        if not partition.reasons and _needs_no_wrapper(module, facts):
            direct = _unwrapped(forward, facts)
            if len(partition.pieces) == 1:
                _give_head_start(module, aten_module, partition.pieces[0])
        boxed: Any = functools.partial(forward)
        boxed._boxed_call = True
        return boxed

    def refuse_training(*_: object) -> None:
        raise _IsTraining

    with keeping_composites():
        wrapped = aot_autograd(
            inference_compiler=compile_aten, fw_compiler=refuse_training, decompositions=decompositions()
        )(module, inputs)
    return direct or wrapped


def _compile_with_gradients(
    module: fx.GraphModule, inputs: Sequence[Any], differentiable: list[bool], options: Options
) -> Function:
    """The graph is traced as for inference, so its own switches of the grad mode are taken out."""
    eager = fx.GraphModule(module, copy.deepcopy(module.graph)).forward
    last_mode = None
    for switch in module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled):
        last_mode = switch.args[0]
        module.graph.erase_node(switch)
    module.recompile()
    try:
        with torch.no_grad():
            compiled = _compile(module, inputs, options, needs_gradients=True)
    except _IsTraining:
        return _left_to_pytorch(eager, options)
    differentiated = with_gradients(compiled, eager, differentiable, options)

    def run(*arguments: Any) -> Sequence[Any]:
        with torch.enable_grad():
            results = differentiated(*arguments)
        if last_mode is not None:
            torch.set_grad_enabled(last_mode)
        return results

    return run


def _left_to_pytorch(eager: Function, options: Options) -> Function:
    options.report_fallback(
        "a whole graph, since it needs gradients and draws random numbers or writes to its inputs. graphkiln "
        "is for inference: use model.eval() and torch.no_grad()"
    )
    return eager


def compile_graph(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Function:
    chosen = Options.read(options, mode)
    with settling_floats(module):
        results: Any = module.graph.output_node().args[0]
        values = [x.meta.get("example_value") if isinstance(x, fx.Node) else x for x in results]
        differentiable = [isinstance(x, torch.Tensor) and x.requires_grad for x in values]
        if any(differentiable):
            return _compile_with_gradients(module, inputs, differentiable, chosen)
        try:
            return _compile(module, inputs, chosen, needs_gradients=False)
        except _IsTraining:
            return _left_to_pytorch(module.forward, chosen)
