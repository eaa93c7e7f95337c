"""PyTorch: the torch.compile backend, and exported programs. Only the modules below import it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._program import program

if TYPE_CHECKING:
    from torch.export import ExportedProgram


def from_torch(exported: ExportedProgram) -> program:
    """Reads the result of `torch.export.export` or `torch.export.load`. Its dynamic sizes stay open.

    The program has a copy of the weights. Its parameters are named as in `graph_signature.user_inputs`, and
    its results are the flattened outputs, less any that are None.
    """
    from .exported import read_exported

    return read_exported(exported)
