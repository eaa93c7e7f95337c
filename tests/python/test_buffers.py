"""The caller's buffers, streams and devices, and DLPack."""

import gc
import weakref

import numpy as np
import pytest
from support import model_from_text

import graphkiln

MODEL = model_from_text(
    "g (float[n, 4] x) => (float[n, 4] y, float[n, 4] same) { y = Neg(x) same = Identity(x) }"
)
LOOKUP = model_from_text("g (float[4] x, int64[n] i) => (float[n] y) { y = Gather(x, i) }")
X = np.arange(12, dtype=np.float32).reshape(3, 4)


def build(target, model=MODEL, offload_copy=False):
    program = graphkiln.parse_onnx_buffer(model.SerializeToString())
    program.compile(graphkiln.get_target(target), offload_copy=offload_copy)
    return program


class Foreign:
    """Speaks DLPack alone, in its current form or the one before 1.0."""

    def __init__(self, array, versioned=True):
        self.array, self.versioned = array, versioned

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        if options and not self.versioned:
            raise TypeError("unknown keyword")
        return self.array.__dlpack__(**options)


@pytest.mark.parametrize("offload_copy", [True, False])
def test_results_go_to_the_callers_arrays(target, offload_copy):
    room = np.full((5, 4), 7, np.float32)
    y, same = build(target, offload_copy=offload_copy).run({"x": X, "main:#output_0": room})
    assert (y.data_ptr(), y.get_shape().lens()) == (room.ctypes.data, [3, 4])
    np.testing.assert_array_equal(room, np.concatenate([-X, np.full((2, 4), 7)]))
    np.testing.assert_array_equal(same, X)
    alive = weakref.ref(room)
    del room
    assert alive() is not None


def test_a_result_may_overwrite_an_input(target):
    x = X.copy()
    _, same = build(target).run({"x": x, "main:#output_0": x})
    np.testing.assert_array_equal(x, -X)
    np.testing.assert_array_equal(same, X)


@pytest.mark.parametrize(
    ("name", "buffer", "message"),
    [
        ("main:#output_0", np.zeros((2, 4), np.float32), "must have room for float_type, {3, 4}"),
        ("main:#output_0", np.zeros((3, 4), np.int32), "must have room for float_type"),
        ("main:#output_0", np.zeros((4, 3), np.float32).T, "dense"),
        ("main:#output_0", np.broadcast_to(X, X.shape), "can be written"),
        ("main:#output_2", X.copy(), "there is no input"),
    ],
)
def test_a_buffer_that_cannot_take_its_result_is_refused(target, name, buffer, message):
    with pytest.raises(graphkiln.InvalidInputError, match=message):
        build(target).run({"x": X, name: buffer})


def test_a_queued_run_gives_results_and_reports_a_bad_index(target):
    program = build(target, LOOKUP)
    (y,) = program.run_async({"x": X[1], "i": np.array([3, 0])}, 0, "ihipStream_t")
    assert graphkiln.from_gpu_async(y).result().tolist() == [7, 4]
    with pytest.raises(graphkiln.InvalidInputError, match="index"):
        program.run_async({"x": X[1], "i": np.array([9])})
        program.finish()
    assert program.run({"x": X[1], "i": np.array([1])})[0].tolist() == [5]


@pytest.mark.parametrize("versioned", [True, False])
def test_dlpack_shares_memory_both_ways_and_lets_go_of_it(versioned):
    array = X.copy()
    alive, address = weakref.ref(array), array.ctypes.data
    shared = graphkiln.argument(Foreign(array, versioned))
    back = np.from_dlpack(Foreign(shared, versioned))
    unused = shared.__dlpack__(max_version=(1, 0) if versioned else None)
    assert shared.data_ptr() == back.ctypes.data == address
    del array, shared
    np.testing.assert_array_equal(back, X)
    del back
    assert alive() is not None
    del unused
    gc.collect()
    assert alive() is None


def test_dlpack_keeps_strides_and_write_protection(target):
    y, _ = build(target).run({"x": Foreign(np.ascontiguousarray(X.T).T)})
    np.testing.assert_array_equal(np.from_dlpack(graphkiln.from_gpu(y)), -X)
    assert not np.asarray(graphkiln.argument(Foreign(np.broadcast_to(X, X.shape)))).flags.writeable
    assert not np.shares_memory(np.from_dlpack(graphkiln.argument(X), copy=True), X)
    for unfit, message in ((X[::-1], "negative stride"), (X.astype(np.complex64), "no element type")):
        with pytest.raises(graphkiln.InvalidInputError, match=message):
            graphkiln.argument(Foreign(unfit))


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(graphkiln.UnavailableError, match=r"no GPU 99|cannot run here"):
        graphkiln.get_target("gpu", device=99)
    with pytest.raises(graphkiln.InvalidInputError, match="device"):
        graphkiln.get_target("cpu", device=1)


@pytest.mark.parametrize("offload_copy", [True, False])
def test_torch_tensors_on_the_gpu_pass_with_no_copy(gpu, offload_copy):
    torch = pytest.importorskip("torch")
    program = build(f"gpu:{graphkiln.gpu_count() - 1}", offload_copy=offload_copy)
    x = torch.from_numpy(X).to(f"cuda:{graphkiln.gpu_count() - 1}")
    out = torch.empty_like(x)
    y, same = program.run({"x": x, "main:#output_0": out})
    assert torch.from_dlpack(y).data_ptr() == out.data_ptr()
    assert torch.equal(out, -x)
    assert same.on_device() != offload_copy
    assert torch.from_dlpack(same).data_ptr() == same.data_ptr()
    np.testing.assert_array_equal(graphkiln.argument(x.T), X.T)


def test_runs_keep_their_place_on_the_callers_streams(gpu):
    torch = pytest.importorskip("torch")
    program = build("gpu")
    streams = [torch.cuda.Stream(), torch.cuda.Stream(), torch.cuda.default_stream()]
    totals = []
    for step in range(30):
        with torch.cuda.stream(stream := streams[step % 3]):
            x = torch.zeros(1 << 16, 4, device="cuda")
            torch.cuda._sleep(2_000_000)  # A run that did not wait for the stream would read zeros.
            x += step
            y, _ = program.run_async({"x": x}, stream.cuda_stream)
            totals.append((y, torch.from_dlpack(y).mean()))
    torch.cuda.synchronize()
    assert [total.item() for _, total in totals] == [-step for step in range(30)]
