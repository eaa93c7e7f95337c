"""Saving while killed or short of disk, and running out of memory. hardship_test.cpp has the kernel cache."""

import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from support import compiled, model_from_text, run

import graphkiln


def lookup(value):
    model = model_from_text("g (int64[n] i) => (int32[n] y) { y = Gather(w, i) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(2 << 20, value, np.int32), "w"))
    return compiled(model, "cpu")


def value_in(path):
    return graphkiln.load(path).run({"i": np.array([-1])})[0].tolist()[0]


@pytest.fixture
def folder(tmp_path):
    """With the programs `old` and `new`, of 8 MiB each."""
    graphkiln.save(lookup(1), tmp_path / "old")
    graphkiln.save(lookup(2), tmp_path / "new")
    return tmp_path


def start(folder, script):
    prelude = "import graphkiln, resource, signal; new = graphkiln.load('new')\n"
    return subprocess.Popen([sys.executable, "-c", prelude + script], cwd=folder, stdout=subprocess.PIPE)


@pytest.mark.parametrize("format", ["msgpack", "json"])
def test_a_writer_that_dies_half_way_leaves_the_earlier_file(folder, format):
    script = f"""if True:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))
        graphkiln.save(new, 'old', {format!r})"""
    with start(folder, script) as writer:
        assert writer.wait() == -signal.SIGXFSZ
    assert value_in(folder / "old") == 1


def test_writers_that_race_and_are_killed_leave_a_whole_file(folder):
    script = "print(flush=True)\nwhile True: graphkiln.save(new, 'old')"
    with start(folder, script) as first, start(folder, script) as second:
        try:
            assert first.stdout.readline() and second.stdout.readline()
            deadline = time.monotonic() + 60
            while value_in(folder / "old") == 1:
                assert time.monotonic() < deadline
            assert {value_in(folder / "old") for _ in range(10)} == {2}
            assert (first.poll(), second.poll()) == (None, None)
        finally:
            first.kill()
            second.kill()
    assert value_in(folder / "old") == 2


def test_a_full_disk_is_a_clear_error_and_leaves_the_earlier_file(folder):
    script = """if True:
        resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))
        try:
            graphkiln.save(new, 'old')
        except graphkiln.FileError as error:
            print(error)"""
    with start(folder, script) as writer:
        assert b"'old': File too large" in writer.stdout.read().replace(b'"', b"'")
    assert value_in(folder / "old") == 1
    assert sorted(path.name for path in folder.iterdir()) == ["new", "old"]
    with pytest.raises(graphkiln.FileError, match="No space left on device"):
        graphkiln.save(lookup(3), "/dev/full")


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_running_out_of_memory_is_a_clear_error_and_the_program_goes_on(target):
    model = model_from_text("g (float[n, 1] a, float[1, n] b) => (float[n, n] y) { y = Add(a, b) }")
    program = compiled(model, target)

    def inputs(n):
        ones = np.ones(n, np.float32)
        return {"a": ones[:, None], "b": ones[None]}

    held = program.run(inputs(3))[0]
    with pytest.raises(graphkiln.OutOfMemoryError, match=r"\d+ (more )?bytes"):
        program.run(inputs(1 << 23))  # 256 TiB.
    assert held.tolist() == [2] * 9
    np.testing.assert_array_equal(run(program, inputs(5))[0], np.full((5, 5), 2))
