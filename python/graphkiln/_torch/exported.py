"""Programs from torch.export."""

from __future__ import annotations

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from .._errors import InvalidInputError, UnsupportedError
from .._program import program
from .assumptions import assumptions
from .decompositions import decompositions, shaping_recurrent_layers
from .describe import Description, explain, operator_calls, parse, value_of


def _add_inputs(description: Description, exported: ExportedProgram) -> list[torch.Tensor | None]:
    """Gives each input's weight, or None for the user's own."""
    kept = exported.state_dict | exported.constants
    weights: list[torch.Tensor | None] = []
    placeholders = exported.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, exported.graph_signature.input_specs, strict=True):
        value = value_of(node)
        if isinstance(value, torch.SymInt):
            description.add_integer_input(node)
            weights.append(None)
        elif isinstance(value, torch.Tensor) and (spec.kind == InputKind.USER_INPUT or node.users):
            for axis, size in enumerate(value.shape):
                if isinstance(size, torch.SymInt):
                    description.sizes.name_dimension(size, f"{node.name}.{axis}")
                    description.sizes.term(size)
            description.add_input(node, list(range(value.dim())))
            weights.append(
                None if spec.kind == InputKind.USER_INPUT else _on_host(spec.target, kept[spec.target])
            )
    return weights


def _on_host(name: str | None, weight: torch.Tensor) -> torch.Tensor:
    if weight.is_meta or isinstance(weight, torch._subclasses.FakeTensor):
        raise InvalidInputError(f"the weight {name!r} has no values: export a model whose weights are loaded")
    # An empty tensor has no address, and no address would make it a parameter.
    return (
        weight.detach().resolve_conj().resolve_neg().contiguous().cpu() if weight.numel() else torch.empty(1)
    )


def read_exported(exported: ExportedProgram) -> program:
    if not isinstance(exported, ExportedProgram):
        raise InvalidInputError(
            f"expected the result of torch.export.export(model, inputs), but got a {type(exported).__name__}"
        )
    assumed = list(assumptions(exported))
    with shaping_recurrent_layers():
        exported = exported.run_decompositions(dict(decompositions()))
    for spec in exported.graph_signature.output_specs:
        if spec.kind != OutputKind.USER_OUTPUT:
            raise UnsupportedError(
                f"the model writes to {spec.target!r}, and a program keeps no state: export it in eval mode, "
                "return the new value instead, or use torch.compile"
            )

    description = Description(guarded=False)
    weights = _add_inputs(description, exported)
    for condition, wording in assumed:
        description.add_assumption(condition, wording)
    if reasons := description.add_calls(operator_calls(exported.graph.nodes)):
        raise UnsupportedError(f"cannot lower {explain(reasons)}. torch.compile would leave these to PyTorch")
    names: set[str] = set()
    for place, result in enumerate(exported.graph.output_node().args[0]):
        if result is None:
            continue
        name = getattr(result, "name", "output")
        name = f"{name}.{place}" if name in names else name
        names.add(name)
        value = value_of(result) if isinstance(result, torch.fx.Node) else None
        description.add_output(
            name, result, list(range(value.dim() if isinstance(value, torch.Tensor) else 0))
        )
    return parse(description.to_json(), weights, copies=True)
