"""graphkiln.from_torch."""

import io

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim, export

import graphkiln


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(10, 8)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.register_buffer("offset", torch.randn(8), persistent=False)

    def forward(self, ids, gain):
        hidden = self.encoder(self.embedding(ids) + self.offset) * gain
        return {"hidden": hidden, "none": None, "mean": hidden.mean(1) + torch.tensor([1.0, 2] * 4)}


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def run(program, **inputs):
    return [np.asarray(result) for result in program.run({name: x.numpy() for name, x in inputs.items()})]


def test_sizes_stay_open_and_weights_are_copied(target):
    model, gain = Scorer().eval().requires_grad_(False), torch.tensor(2.0)
    sizes = {"ids": {0: Dim("batch"), 1: Dim("length")}, "gain": None}
    program = graphkiln.from_torch(export(model, (torch.ones(2, 5).long(), gain), dynamic_shapes=sizes))
    cases = [(ids, model(ids, gain)) for ids in (torch.randint(10, shape) for shape in ((1, 1), (3, 7)))]
    model.embedding.weight.zero_()
    assert program.get_parameter_names() == ["ids", "gain"]
    program.compile(graphkiln.get_target(target))
    for ids, expected in cases:
        for copy in (program, graphkiln.load_buffer(graphkiln.save_buffer(program))):
            hidden, mean = run(copy, ids=ids, gain=gain)
            np.testing.assert_allclose(hidden, expected["hidden"], atol=1e-4)
            np.testing.assert_allclose(mean, expected["mean"], atol=1e-4)


def test_a_size_that_is_a_multiple(target):
    model = Function(lambda x: x.view(-1, 2).sum(1))
    program = graphkiln.from_torch(export(model, (torch.ones(8),), dynamic_shapes=[{0: 2 * Dim("pairs")}]))
    program.compile(graphkiln.get_target(target))
    assert run(program, x=torch.arange(6.0))[0].tolist() == [1, 5, 9]
    with pytest.raises(graphkiln.InvalidInputError):
        run(program, x=torch.arange(7.0))


class Branches(nn.Module):
    def forward(self, x, *rest, named):
        (size,), (second,), (third,) = x.shape, rest[0].shape, named["y"].shape
        is_taken = size % 2 == 0 and size > second and third**0.5 < size * 0.7
        return x + rest[0].sum() + named["y"].sum() if is_taken else x


@pytest.mark.parametrize("way", ["plain", "strict", "loaded"])
def test_sizes_that_break_what_the_export_assumed(way):
    sizes = [(Dim.AUTO,), ((Dim.AUTO,),), {"y": (Dim.AUTO,)}]
    given = (torch.ones(6), torch.ones(3)), {"named": {"y": torch.ones(4)}}
    exported = export(Branches(), *given, dynamic_shapes=sizes, strict=way == "strict")
    if way == "loaded":
        torch.export.save(exported, file := io.BytesIO())
        exported = torch.export.load(file)
    program = graphkiln.from_torch(exported)
    program.compile(graphkiln.get_target("cpu"))

    def result(*lengths):
        return run(program, **dict(zip(program.get_parameter_names(), map(torch.ones, lengths), strict=True)))

    assert result(8, 7, 9)[0].tolist() == [17] * 8
    for lengths, message in (((7, 3, 4), "% 2 == 0"), ((8, 8, 4), r"\] > "), ((4, 3, 9), r"0\.7")):
        with pytest.raises(graphkiln.InvalidInputError, match=f"the export's assumption that .*{message}"):
            result(*lengths)


def test_the_last_states_of_an_lstm(target):
    model, x = (
        nn.LSTM(4, 3, 2, bidirectional=True, batch_first=True).requires_grad_(False),
        torch.randn(2, 5, 4),
    )
    program = graphkiln.from_torch(export(model, (x,)))
    program.compile(graphkiln.get_target(target))
    y, states = model(x)
    for actual, expected in zip(run(program, input=x), (y, *states), strict=True):
        np.testing.assert_allclose(actual, expected.numpy(), atol=1e-4, strict=True)


def test_random_numbers(target):
    model = Function(lambda x: (torch.randn_like(x), torch.rand_like(x)))
    program = graphkiln.from_torch(export(model, (torch.ones(10000),)))
    program.compile(graphkiln.get_target(target))
    normal, uniform = run(program, x=torch.ones(10000))
    np.testing.assert_allclose([normal.mean(), normal.std(), uniform.mean()], [0, 1, 0.5], atol=0.08)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda x: nn.ReLU(), graphkiln.InvalidInputError, "got a ReLU"),
        (lambda x: export(Function(torch.special.i0), (x,)), graphkiln.UnsupportedError, "i0 at node"),
        (lambda x: export(nn.BatchNorm1d(3), (x,)), graphkiln.UnsupportedError, "writes to 'running_mean'"),
        (
            lambda x: export(nn.Linear(3, 3).to("meta"), (x.to("meta"),)),
            graphkiln.InvalidInputError,
            "no values",
        ),
    ],
)
def test_refusals(make, error, message):
    with pytest.raises(error, match=message):
        graphkiln.from_torch(make(torch.ones(2, 3)))
