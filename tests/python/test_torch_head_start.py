"""Runs that start before Dynamo's guards have passed. Here the CPU gets them too."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch_checks import assert_agree, strict

import graphkiln
from graphkiln._torch import piece
from graphkiln._torch.head_start import HeadStart
from graphkiln._torch.runner import Runner

on_gpu = pytest.mark.parametrize("device", ["cuda"], indirect=True)


@pytest.fixture
def events(monkeypatch, device):
    """Each "launch" of a program, and each "call" that has passed the guards. The GPU is kept idle."""
    monkeypatch.setattr(piece, "_ASYNCHRONOUS", (device,))
    seen = []

    def before(owner, name, action):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: (action(), original(*arguments))[1])

    before(Runner, "_launch", lambda: seen.append("launch"))
    before(piece.Piece, "__call__", lambda: seen.append("call"))
    before(HeadStart, "announce", torch.get_device_module(device).synchronize)
    return seen


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.doubles = nn.Linear(4, 3), False

    def forward(self, x, extra=None):
        y = self.layer(x if extra is None else x + extra["terms"][1])
        return y * 2 if self.doubles else y


def check(compiled, model, *arguments, **keywords):
    assert_agree(compiled(*arguments, **keywords), model(*arguments, **keywords))


def test_a_call_like_an_earlier_one_starts_before_the_guards(device, events):
    model = Scaled().to(device)
    compiled = strict(model, dynamic=True)
    for order in (["call", "launch"], ["launch", "call"]):
        for rows in (6, 5):
            events.clear()
            x, y = (torch.randn(rows, 4, device=device) for _ in range(2))
            check(compiled, model, x, extra={"terms": (None, y)})
            assert events == order


def test_layouts_are_kept_and_an_input_with_gaps_waits(device, events):
    model = nn.Conv2d(4, 6, 3).to(device, memory_format=torch.channels_last)
    compiled = strict(model)
    for step, order in ((1, ["launch", "call"]), (2, ["call", "launch"])):
        for _ in range(2):
            x = torch.randn(2, 5, 7 * step, 4, device=device).permute(0, 3, 1, 2)[..., ::step]
            result = compiled(x)
            assert_agree(result, model(x))
            assert result.stride() == model(x).stride()
        assert events[-2:] == order


def test_models_of_one_class_waste_no_run(device, events):
    models, x = [Scaled().to(device), Scaled().to(device)], torch.randn(2, 4, device=device)
    for model in models * 3:
        check(strict(model), model, x)
    assert events == ["call", "launch"] * 2 + ["launch", "call"] * 4


def test_a_failed_guard_wastes_few_runs_and_leaves_nothing_stale(device, events):
    model, x = Scaled().to(device), torch.randn(2, 4, device=device)
    compiled = strict(model)
    for step in range(300):
        model.doubles = step % 3 == 2
        check(compiled, model, x.add_(1))
    assert 300 < events.count("launch") <= 306


def test_other_arguments_get_no_head_start(device, events):
    model, x = Scaled().to(device), torch.randn(4, 4, device=device)
    compiled = strict(model)
    check(compiled, model, x)
    events.clear()
    check(compiled, model, x.T)
    check(compiled, model.double(), x.double())
    assert events == ["call", "launch"] * 2
    with pytest.raises(Exception, match="linear"):
        compiled("text")


def test_numbers_are_not_taken_from_the_earlier_call(device, events):
    layer, x = nn.Linear(4, 3).to(device), torch.randn(8, 4, device=device)

    def function(x, count):
        return layer(x[:count])

    compiled = strict(function, dynamic=True)
    for count in (3, 3, 5, 5, 2):
        check(compiled, function, x, count)
    assert events[2:4] == ["launch", "call"]


def test_changed_weights_outdate_a_run_under_way(device, events):
    model, x = Scaled().to(device), torch.randn(2, 4, device=device)
    compiled = strict(model)
    for _ in range(2):
        for _ in range(3):
            check(compiled, model, x)
        assert events[-2:] == ["launch", "call"]
        model.layer.weight.data.mul_(2)
    check(compiled, model, x)


def test_threads_get_their_own_results(device, events):
    model, inputs = Scaled().to(device), torch.randn(200, 2, 4, device=device).unbind()
    compiled = strict(model)
    compiled(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(torch.no_grad()(compiled), inputs))
    assert_agree(results, [model(x) for x in inputs])


def test_it_keeps_no_tensor_and_no_program_alive(device, events, compiles):
    model, x = Scaled().to(device), torch.randn(2, 4, device=device)
    compiled = strict(model)
    compiled(x)
    references = [weakref.ref(item) for item in (compiled(x), x, compiles.pop())]
    del x
    model.layer.weight.data = model.layer.weight.clone()
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


@on_gpu
def test_only_wanted_runs_report_a_bad_index(device, events):
    table = nn.Embedding(4, 3).to(device)

    def function(ids, wraps):
        return table(ids % 4 if wraps else ids)

    compiled = strict(function)
    good, bad = torch.tensor([[1, 3], [1, 7]], device=device).unbind()
    for ids, wraps in ((good, False), (good, False), (bad, True), (good, False), (good, False)):
        check(compiled, function, ids, wraps)
    assert events.count("launch") > events.count("call")

    compiled = strict(table)
    for ids in (good, good, bad):
        compiled(ids)
    with pytest.raises(graphkiln.InvalidInputError, match="earlier run"):
        compiled(good)
    check(compiled, table, good)
