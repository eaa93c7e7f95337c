"""Results that keep a gradient, for models that are called outside torch.no_grad()."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .options import Options

Function = Callable[..., Sequence[Any]]


def with_gradients(
    compiled: Function, eager: Function, differentiable: list[bool], options: Options
) -> Function:
    """Runs `compiled`, which saves nothing. A backward pass first runs `eager` on the same inputs."""
    casts = {
        kind: (torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)) for kind in ("cpu", "cuda")
    }
    grad_mode = torch.is_grad_enabled()

    class Recomputed(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Any) -> tuple[Any, ...]:
            context.others = [None if isinstance(x, Tensor) else x for x in inputs]
            context.save_for_backward(*(x if isinstance(x, Tensor) else None for x in inputs))
            results = tuple(compiled(*inputs))
            fixed = (x for x, is_needed in zip(results, differentiable, strict=True) if not is_needed)
            context.mark_non_differentiable(*(x for x in fixed if isinstance(x, Tensor)))
            context.set_materialize_grads(False)
            return results

        @staticmethod
        def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
            options.report_fallback("the backward pass, and the forward pass again for it")
            is_differentiated = torch.is_grad_enabled()
            with torch.enable_grad():
                # Views, so that the gradients stop here even if one input comes from another.
                saved = zip(context.saved_tensors, context.others, strict=True)
                inputs = [other if x is None else x.view_as(x) for x, other in saved]
            with contextlib.ExitStack() as stack:
                stack.enter_context(torch.set_grad_enabled(grad_mode))
                for kind, (dtype, enabled) in casts.items():
                    if enabled:
                        stack.enter_context(torch.autocast(kind, dtype))
                results = eager(*inputs)
            pairs = [(y, dy) for y, dy in zip(results, gradients, strict=True) if dy is not None]
            if not pairs:
                return (None,) * len(inputs)
            wanted = [x for x, is_needed in zip(inputs, context.needs_input_grad, strict=True) if is_needed]
            ends, seeds = zip(*pairs, strict=True)
            found = iter(
                torch.autograd.grad(ends, wanted, seeds, allow_unused=True, create_graph=is_differentiated)
            )
            return tuple(next(found) if is_needed else None for is_needed in context.needs_input_grad)

    return Recomputed.apply
