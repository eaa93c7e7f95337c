"""How the torch.compile backend behaves: sizes, memory, weights, fallback and options."""

import gc
import importlib.metadata
import subprocess
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch._dynamo.exc import BackendCompilerFailed
from torch_checks import assert_agree, strict, varied

import graphkiln
from graphkiln._torch.backend import compile_graph
from graphkiln._torch.snapshot import Snapshot

on_gpu = pytest.mark.parametrize("device", ["cuda"], indirect=True)


def small(device):
    return varied(nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU()), device)


def test_entry_point():
    try:
        entries = importlib.metadata.distribution("graphkiln").entry_points
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("the package is not installed")
    (entry,) = entries.select(group="torch_dynamo_backends", name="graphkiln")
    assert entry.load() is compile_graph


def test_the_package_does_not_import_torch():
    subprocess.run(
        [sys.executable, "-c", "import graphkiln, sys; assert 'torch' not in sys.modules"], check=True
    )


def test_numbers_are_arguments(device, compiles):
    def function(x, count, shift):
        return x[:count].repeat(count, 1) + shift, x.shape[0] * 2

    compiled = strict(function, dynamic=True)
    for rows, count, shift in ((5, 2, 7), (9, 4, -6)):
        x = torch.randn(rows, 3, device=device)
        assert_agree(compiled(x, count, shift), function(x, count, shift))
    assert len(compiles) == 1


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True)
def test_sizes_from_data(device):
    def function(x):
        return x[x > 0] * 2, x.nonzero(), x + (x > 0).sum().item(), x.repeat_interleave((x > 0).sum(1), 0)

    compiled = strict(function)
    for x in (torch.randn(3, 4, device=device), torch.zeros(3, 4, device=device)):
        assert_agree(compiled(x), function(x))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.transpose(0, 2),
        lambda x: x[:, ::2],
        lambda x: x[1:],
        lambda x: x[:1].expand(2, -1, -1),
        lambda x: x[:0],
    ],
    ids=["transposed", "gaps", "unaligned", "repeated", "empty"],
)
def test_inputs_of_any_layout(view, device):
    x = view(torch.randn(3, 5, 7, device=device))
    result = strict(lambda x: x.sin())(x)
    assert_agree(result, x.sin())
    assert result.stride() == x.sin().stride()


def test_dense_tensors_are_not_copied(device):
    compiled = strict(varied(nn.Conv2d(4, 4, 3), device).to(memory_format=torch.channels_last))
    x = torch.randn(2, 4, 8, 8, device=device).contiguous(memory_format=torch.channels_last)
    for given, is_copied in ((x, False), (x[:, :, ::2], True)):
        compiled(given)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            result = compiled(given)
        assert ("aten::copy_" in {event.name for event in profile.events()}) == is_copied
        assert result.is_contiguous(memory_format=torch.channels_last)


def test_writes_and_aliases(device):
    def function(x, total):
        total += x.sum(0)
        doubled = x * 2
        return x[1], doubled, doubled.T

    x, total = torch.randn(3, 4, device=device), torch.ones(4, device=device)
    row, doubled, turned = strict(function)(x, total)
    assert_agree((total, turned), (1 + x.sum(0), x.T * 2))
    assert row.data_ptr() == x[1].data_ptr() and turned.data_ptr() == doubled.data_ptr()


def test_results_outlive_later_calls_from_any_thread(device):
    model = small(device)
    compiled = strict(model)
    inputs = torch.randn(40, 3, 4, device=device).unbind()
    compiled(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(torch.no_grad()(compiled), inputs))
    assert_agree(results, [model(x) for x in inputs])


def assign(model):
    model[0].weight.data = torch.randn_like(model[0].weight)


def swap_data(model):
    """Both storages keep their marks."""
    model[1].bias.data, model[1].weight.data = model[1].weight.data, model[1].bias.data


CHANGES = {
    "in_place": lambda model: model[0].weight.mul_(2),
    "through_data": lambda model: model[0].weight.data[1, 2].add_(5),
    "buffer": lambda model: model[1].running_mean.sub_(1),
    "new_data": assign,
    "new_parameter": lambda model: setattr(model[0], "bias", nn.Parameter(model[0].bias + 1)),
    "state_dict": lambda model: model.load_state_dict(small("cpu").state_dict()),
    "swap": lambda model: torch.utils.swap_tensors(model[1].bias, model[1].weight),
    "swapped_data": swap_data,
    "dlpack": lambda model: torch.from_dlpack(model[0].bias.detach()).add_(1),
}


def test_changed_weights_are_never_stale(device):
    model, x = small(device), torch.randn(3, 4, device=device)
    compiled = strict(model)
    for name, change in CHANGES.items():
        for _ in range(101):  # Weights that change more often than this are no longer built in.
            before = compiled(x)
        change(model)
        assert not torch.equal(model(x), before), name
        assert_agree(compiled(x), model(x))


def test_a_snapshot_sees_writes_and_moves(device):
    buffer = torch.ones(8, device=device)
    for change in (lambda x: x.data.add_(1), lambda x: setattr(x, "data", buffer[4:])):
        weight = buffer[:4].detach()
        torch._lazy_clone(weight)
        snapshot = Snapshot([weight])
        weight.sum()
        assert snapshot.matches([weight]) and not snapshot.matches([buffer])
        change(weight)
        assert not snapshot.matches([weight])


def test_weights_that_numpy_shares_are_read_by_each_call():
    model, x = small("cpu").requires_grad_(False), torch.randn(3, 4)
    array = model[0].weight.numpy()
    compiled = strict(model)
    with pytest.warns(graphkiln.CompileWarning, match="share memory"):
        compiled(x)
    array *= 3
    assert_agree(compiled(x), model(x))


def test_weights_that_keep_changing_stop_compiles(device, compiles):
    model, x = small(device), torch.randn(3, 4, device=device)
    compiled = strict(model)
    with pytest.warns(graphkiln.CompileWarning, match="1 weights keep changing"):
        for _ in range(8):
            model[0].weight.add_(0.1)
            assert_agree(compiled(x), model(x))
    assert len(compiles) == 4


def test_weights_that_are_not_frozen(device, compiles):
    with torch.inference_mode():
        model, x = small(device), torch.randn(3, 4, device=device)
        compiled = strict(model, freeze=False)
        for _ in range(2):
            model[0].weight.add_(0.1)
            assert_agree(compiled(x), model(x))
    assert len(compiles) == 1


def test_models_of_one_class_keep_their_own_weights(device, compiles):
    models, x = [small(device), small(device)], torch.randn(3, 4, device=device)
    for model in models * 2:
        assert_agree(strict(model)(x), model(x))
    assert len(compiles) == 2


def test_a_dropped_weight_frees_its_program(device, compiles):
    model = small(device)
    strict(model)(torch.randn(3, 4, device=device))
    program = weakref.ref(compiles.pop())
    assert program() is not None
    model[0].weight.data = model[0].weight.clone()
    gc.collect()
    assert program() is None


def test_layers_that_are_views_of_one_buffer(device):
    layers, x = [nn.Linear(4, 4, bias=False) for _ in range(2)], torch.randn(3, 4, device=device)
    for layer, weight in zip(layers, torch.randn(2, 4, 4, device=device), strict=True):
        layer.weight = nn.Parameter(weight)
    for layer in layers * 3:
        assert_agree(strict(layer)(x), layer(x))


@torch._dynamo.config.patch(allow_rnn=True)
def test_an_lstm_of_fixed_sizes(device):
    model, x = nn.LSTM(4, 3).to(device), torch.randn(2, 5, 4, device=device)
    assert_agree(strict(model)(x), model(x))


def test_views_with_open_sizes(device):
    def function(x, y):
        return x.flatten(), y.sin().chunk(2), (x + 1).view_as(y)

    compiled = strict(function, dynamic=True)
    for rows in (4, 6):
        x, y = torch.randn(rows, 5, device=device), torch.randn(rows * 5, device=device)
        assert_agree(compiled(x, y), function(x, y))


def with_foreign_operator(x):
    y = x.sin() + 1
    return torch.special.i0(y.T).cos() * y.T


def test_what_is_unsupported_stays_in_pytorch(device, compiles):
    compiled = torch.compile(with_foreign_operator, backend="graphkiln", dynamic=True)
    with pytest.warns(graphkiln.CompileWarning, match="PyTorch runs i0 at node") as reports:
        for shape in ((3, 4), (5, 7)):
            x = torch.randn(shape, device=device)
            assert_agree(compiled(x), with_foreign_operator(x))
    assert len(reports.list) == 1 and len(compiles) == 2


def test_random_numbers_follow_the_seed(device):
    def function(x):
        return x * torch.randn_like(x) + torch.rand_like(x)

    x = torch.ones(5, device=device)
    with pytest.warns(graphkiln.CompileWarning, match="PyTorch's generator"):
        result = torch.compile(function, backend="graphkiln")(x)
    torch.manual_seed(0)
    assert_agree(result, function(x))


def test_without_fallback_that_is_an_error(device):
    with pytest.raises(BackendCompilerFailed, match="fallback is off, but PyTorch would have to run i0"):
        strict(with_foreign_operator)(torch.randn(3, 4, device=device))


def test_gradients_come_from_pytorch(device):
    model, x = small(device), torch.randn(3, 4, device=device)
    with torch.enable_grad():
        with warnings.catch_warnings():
            warnings.simplefilter("error", graphkiln.CompileWarning)
            result = torch.compile(model, backend="graphkiln")(x)
        with pytest.warns(graphkiln.CompileWarning, match="backward pass"):
            gradients = torch.autograd.grad(result.sum(), model.parameters())
        assert_agree((result, gradients), (model(x), torch.autograd.grad(model(x).sum(), model.parameters())))


def test_training_is_reported(device):
    model = small(device).train()
    with torch.enable_grad(), pytest.warns(graphkiln.CompileWarning, match="is for inference"):
        torch.compile(model, backend="graphkiln")(torch.randn(3, 4, device=device)).sum().backward()
    assert model[1].num_batches_tracked == 1 and model[0].weight.grad is not None


def test_half_precision(device):
    model, x = small(device), torch.randn(3, 4, device=device)
    expected = model(x)
    narrowed = strict(model, precision="fp16")(x)
    assert_agree(narrowed, expected, 3e-3)
    assert not torch.equal(narrowed, expected)
    with torch.autocast(device, torch.bfloat16):
        assert_agree(strict(model)(x), model(x), 3e-2)
    assert_agree(strict(model.half())(x.half()), expected.half(), 3e-3)


class RmsNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.epsilon = 1e-6

    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.epsilon)


def test_a_float_of_the_model_is_constant_until_it_changes(device, compiles):
    model, x = RmsNorm(), torch.randn(3, 8, device=device)
    compiled = strict(model, dynamic=True)
    with pytest.warns(graphkiln.CompileWarning, match="such as .*epsilon") as caught:
        for epsilon, programs in ((1e-6, 1), (1e-6, 1), (0.5, 2), (2.0, 2), (3.0, 2)):
            model.epsilon = epsilon
            assert_agree(compiled(x), model(x))
            assert len(compiles) == programs
    assert [warning.category for warning in caught].count(graphkiln.CompileWarning) == 1
    assert ["graphkiln::norm" in str(program) for program in compiles] == [True, False]


def test_an_overflow_is_reported_once(device):
    model = nn.Sequential(nn.Linear(16, 16), nn.Linear(16, 16)).to(device)
    compiled, x = strict(model, precision="fp16"), torch.full((3, 16), 1e6, device=device)
    with pytest.warns(RuntimeWarning, match="half precision overflowed") as caught:
        assert not (compiled(x) + compiled(x)).isfinite().all()
    assert [warning.category for warning in caught].count(RuntimeWarning) == 1


@pytest.mark.parametrize(
    ("options", "message"), [({"fallbak": False}, "no option 'fallbak'"), ({"precision": "int3"}, "one of")]
)
def test_bad_options(options, message):
    torch.compiler.reset()
    with pytest.raises(BackendCompilerFailed, match=message):
        strict(lambda x: x + 1, **options)(torch.ones(2))


def test_index_out_of_range(device):
    compiled = strict(nn.Embedding(4, 3).to(device))
    with pytest.raises(graphkiln.InvalidInputError, match="embedding"):
        for _ in range(2):  # A GPU is not waited for, so the next call tells.
            compiled(torch.tensor([1, 4], device=device)).cpu()
    assert compiled(torch.tensor([1, 3], device=device)).shape == (2, 3)


@on_gpu
def test_runs_follow_the_current_stream(device):
    model, x = small(device), torch.zeros(3, 4, device=device)
    compiled = strict(model)
    expected = model(x + 1)
    compiled(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        result = compiled(x.add_(1))
        assert not torch.cuda.current_stream().query()
        assert_agree(result, expected)


@on_gpu
def test_a_graph_on_two_devices(device):
    def function(x, scale):
        return (x * scale).cpu() + 1, scale * 2

    x, scale = torch.randn(3, device=device), torch.tensor(3.0)
    assert_agree(strict(function)(x, scale), function(x, scale))


@on_gpu
def test_a_capture_is_refused(device):
    model, x = small(device), torch.randn(3, 4, device=device)
    compiled = strict(model)
    for _ in range(3):
        compiled(x).cpu()
    with (
        pytest.raises(graphkiln.UnsupportedError, match="captured"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        x.add_(1)
        compiled(x)
    assert_agree(compiled(x), model(x))
