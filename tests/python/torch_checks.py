"""What the tests of the PyTorch backend share."""

import torch
from torch.utils._pytree import tree_leaves

from graphkiln._torch.backend import compile_graph

if "graphkiln" not in torch.compiler.list_backends():  # A checkout that is not installed has no entry point.
    torch._dynamo.register_backend(compile_graph, "graphkiln")


def strict(model, dynamic=None, **options):
    """All of it is one graph, and none of that is left to PyTorch."""
    options = {"fallback": False} | options
    return torch.compile(model, backend="graphkiln", fullgraph=True, dynamic=dynamic, options=options)


def assert_agree(actual, expected, tolerance=1e-4):
    """The tolerance is a share of each tensor's largest value."""
    actual, expected = tree_leaves(actual), tree_leaves(expected)
    assert len(actual) == len(expected) > 0
    for ours, theirs in zip(actual, expected, strict=True):
        if (
            isinstance(theirs, torch.Tensor)
            and (theirs.is_floating_point() or theirs.is_complex())
            and theirs.numel()
        ):
            largest = theirs.detach().abs().nan_to_num(0, 0, 0).max().item()
            torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * largest, equal_nan=True)
        else:
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def varied(model, device):
    """In eval mode, with no weight left at the 0 or 1 that would hide a lost term."""
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point() and tensor.numel() and tensor.min() == tensor.max():
            tensor.add_(torch.randn_like(tensor), alpha=0.1)
    return model.to(device).eval()
