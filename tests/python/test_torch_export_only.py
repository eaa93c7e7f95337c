"""What from_torch lowers and torch.compile leaves to PyTorch, against eager PyTorch at several shapes."""

import numpy as np
import pytest
import torch
import torchvision
import transformers
from torch import nn
from torch.export import Dim, export
from torch.utils._pytree import tree_leaves
from torch_checks import assert_agree, varied

import graphkiln


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def as_pairs(x):
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


TURNS = torch.polar(torch.ones(16, 4), torch.arange(64.0).view(16, 4))


def complex_numbers(z):
    turned = z * TURNS[: z.shape[1]].conj() + 1
    joined = torch.cat([turned, z.conj().imag], -1)
    return joined / (2 - 3j), (z * 1e25).abs(), z.angle(), (1j * z.imag).exp(), z @ turned.mT


def spectra(x):
    frames = torch.stft(x.flatten(1), 8, 3, window=torch.hann_window(8), return_complex=True)
    return frames, torch.fft.irfft2(torch.fft.rfft2(x, norm="ortho") * 1j), torch.fft.ifft(x, dim=1)


def selections(x):
    rows, whole = x.flatten(0, 1), (x * 3).long()
    boxes = torch.cat([rows[:, :2], rows[:, :2] + rows[:, 2:].abs() + 1], 1)
    return (
        (x.masked_select(x[..., :1] > 0), torchvision.ops.nms(boxes, rows.sum(1), 0.2)),
        (torchvision.ops.nms(boxes[:1], rows[:1, 0], 0.2), torchvision.ops.nms(boxes[:0], rows[:0, 0], 0.2)),
        (whole.unique(return_inverse=True, return_counts=True), whole.abs().flatten().bincount(minlength=3)),
        (x.median(1), (x + 1.5).log().median(1).values, x.median(), x.kthvalue(2)),
    )


def triangular_systems(x):
    a, solve = (
        x[:, :1, :1] * 0.1 + torch.arange(25.0).view(5, 5).cos() + 3 * torch.eye(5),
        torch.linalg.solve_triangular,
    )
    wide = torch.cat([x, x[..., :1]], -1)
    return solve(a, wide.mT, upper=False, unitriangular=True), solve(a, wide, upper=True, left=False)


class Halving(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        def halve(steps, y):
            return steps + 1, torch.cond(y.sum() > 0, lambda y: y / 2, lambda y: y / x.shape[0], (y,))

        steps, y = torch.while_loop(lambda _, y: y.abs().max() > 1, halve, (torch.tensor(0), x * 3))
        longer = torch.cond(x[0, 0] > 0, lambda y: self.linear(y), lambda y: torch.cat([y, x]), (y,))
        return steps, longer + 1


def control_flow():
    return Halving(), [torch.rand(3, 4) * 9, torch.rand(5, 4) * -20, torch.rand(2, 4) / 4]


def experts():
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.MixtralConfig(**sizes, num_hidden_layers=1, vocab_size=8, initializer_range=0.3)
    # The last two leave most experts with no token.
    inputs = [torch.randn(2, 5, 16), torch.randn(3, 17, 16), torch.randn(1, 1, 16), torch.ones(2, 9, 16)]
    return varied(transformers.MixtralModel(config), "cpu").layers[0].mlp, inputs


def of_function(function, dtype=torch.float32):
    return lambda: (Function(function), [torch.randn(shape, dtype=dtype) for shape in ((2, 5, 4), (3, 8, 4))])


CASES = {
    "complex_numbers": of_function(complex_numbers, torch.complex64),
    "spectra": of_function(spectra),
    "selections": of_function(selections),
    "triangular_systems": of_function(triangular_systems),
    "control_flow": control_flow,
    "experts": experts,
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """A saved program, and inputs with their results. The axes in which the first two differ are open."""
    torch.manual_seed(0)
    model, inputs = CASES[request.param]()
    sizes = {axis: Dim.AUTO for axis, size in enumerate(inputs[0].shape) if size != inputs[1].shape[axis]}
    with torch.no_grad():
        saved = graphkiln.save_buffer(
            graphkiln.from_torch(export(model, (inputs[0],), dynamic_shapes=[sizes]))
        )
        return saved, [(as_pairs(x), list(map(as_pairs, tree_leaves(model(x))))) for x in inputs]


def test_one_program_for_all_shapes(case, target):
    saved, runs = case
    program = graphkiln.load_buffer(saved)
    program.compile(graphkiln.get_target(target))
    (name,) = program.get_parameter_names()
    for x, expected in runs:
        assert_agree([torch.tensor(np.asarray(y)) for y in program.run({name: x.numpy()})], expected)
