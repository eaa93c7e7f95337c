"""`pip install` into clean environments, from a wheel and from a git URL. It needs a package index."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, model_from_text, write_case

SCRIPT = """
import importlib.resources, sys, warnings
import numpy as np
import graphkiln

warnings.simplefilter("error")  # A missing oneDNN would be one.
assert graphkiln.__file__.startswith(sys.prefix)
assert (importlib.resources.files(graphkiln) / "py.typed").is_file()
program = graphkiln.parse_onnx("case/model.onnx")
program.compile(graphkiln.get_target("cpu"), exhaustive_tune=True)
print(program.run({"x": np.ones((1, 2), np.float32)})[0].tolist())
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libdnnl" in line})
"""

PROVIDER_SCRIPT = """
import numpy as np, onnxruntime
import graphkiln.ort

options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
graphkiln.ort.add_provider(options)
session = onnxruntime.InferenceSession("case/model.onnx", options)
print(session.run(None, {"x": np.ones((1, 2), np.float32)})[0].tolist())
"""


def shell(*line, cwd) -> str:
    hidden = ("PYTHONPATH", "VIRTUAL_ENV", "LD_LIBRARY_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    # With CMake's usual compiler and a build folder in the usual place, ccache has every object already.
    environment = {"CXX": "c++", "SKBUILD_BUILD_DIR": "build", **environment}
    done = subprocess.run(line, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments, cwd) -> None:
    shell(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit."""
    folder = tmp_path_factory.mktemp("repository")
    shell("git", "init", cwd=folder)
    shell("git", f"--work-tree={ROOT}", "add", "--all", cwd=folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    shell("git", *identity, "commit", "--no-verify", "--message=Test", cwd=folder)
    shell("git", "checkout", ".", cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_a_model(repository, source, tmp_path):
    package = f"git+{repository.as_uri()}"
    if source == "wheel":
        pip("wheel", "--no-deps", repository, cwd=tmp_path)
        shutil.rmtree(repository / "build")
        (package,) = tmp_path.glob("graphkiln-*-py3-none-*.whl")
    venv = tmp_path / "venv"
    shell(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path)
    pip("--python", venv, "install", "--no-compile", package, cwd=tmp_path)

    model = model_from_text(
        "g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }"
    )
    write_case(tmp_path / "case", model, ([np.float32([[1, 0]])], [np.float32([[1, 2]])]))
    result, onednn = shell(venv / "bin" / "python", "-c", SCRIPT, cwd=tmp_path).splitlines()
    assert result == "[4.0, 6.0]"
    assert onednn.startswith(str(venv.resolve()))
    shell(venv / "bin" / "graphkiln", "verify", "case", "--cpu", cwd=tmp_path)

    if source == "wheel":
        pip("--python", venv, "install", "--no-compile", "onnxruntime", cwd=tmp_path)
        assert shell(venv / "bin" / "python", "-c", PROVIDER_SCRIPT, cwd=tmp_path) == "[[4.0, 6.0]]\n"
    shutil.rmtree(venv)
