"""The command line of `graphkiln serve`."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from .. import _errors
from .._errors import InvalidInputError, UnavailableError
from .._native import built_file
from . import isolation

# As in docs/command-line.md.
_EXIT_CODES: dict[type, int] = {
    _errors.InvalidInputError: 2,
    _errors.FileError: 3,
    _errors.InvalidModelError: 4,
    _errors.UnsupportedError: 5,
    _errors.UnavailableError: 6,
    _errors.DeviceError: 7,
    _errors.OutOfMemoryError: 8,
}

_EPILOG = """Other flags, such as --gpu, --cpu and --fp16, are those of graphkiln compile, and follow MODEL.

Examples:
  graphkiln serve model.onnx --replicas 2 --cpu
  graphkiln serve model.mxr --replicas 8 --address auto --host 0.0.0.0"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidInputError(f"{message} (see graphkiln serve --help)")


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, but got {text!r}")
    return int(text)


def _parse(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Our options, and the flags that are left for compiling."""
    parser = _Parser(
        prog="graphkiln serve",
        description="Serve a model over HTTP with the Open Inference Protocol (KServe v2), on Ray Serve",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("model", metavar="MODEL", help="A model or saved program")
    parser.add_argument("--name", help="The model's name in URLs (that of its file, less the suffix)")
    parser.add_argument("--host", default=isolation.LOOPBACK, help="The address to listen on (%(default)s)")
    parser.add_argument(
        "--port", type=int, default=8000, help="The port, or 0 for any free one (%(default)s)"
    )
    parser.add_argument("--address", help="Join the Ray cluster at HOST:PORT, or with auto this machine's")
    for flag, default, meaning in (
        ("--replicas", 1, "The processes that run the model (%(default)s)"),
        ("--cores", None, "CPU cores for each replica (an equal share; on a cluster, 1)"),
        ("--max-batch", 32, "The most rows that requests are joined into; 1 joins none (%(default)s)"),
        ("--max-requests", 256, "Requests in progress, past which the answer is 503 (%(default)s)"),
        ("--max-request-mib", 64, "The size of a request, past which the answer is 413 (%(default)s)"),
        ("--timeout", 60, "Seconds to wait for a request's body, and for its result (%(default)s)"),
    ):
        parser.add_argument(flag, type=_positive, default=default, metavar="N", help=meaning)
    options, flags = parser.parse_known_args(words)
    if options.name is None:
        options.name = Path(os.path.abspath(options.model)).stem
    if not options.name or "/" in options.name:
        parser.error(f"{options.name!r} cannot name a model in a URL: choose another with --name")
    if not 0 <= options.port < 1 << 16:
        parser.error(f"--port must be from 0 to 65535, but is {options.port}")
    if options.address is not None and not re.fullmatch(r"auto|[^/]+:\d+", options.address):
        parser.error(f"--address must be HOST:PORT or auto, but is {options.address!r}")
    if any(flag.partition("=")[0] == "--device" for flag in flags):
        parser.error("replicas are spread over all GPUs: choose among them with CUDA_VISIBLE_DEVICES")
    return options, flags


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise InvalidInputError(f"cannot listen on {host} port {port}: {error}") from error
    return listener


def _check_cluster(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise UnavailableError(f"no Ray cluster answers at {address}: {error}") from error


def _compile(model: str, flags: list[str], path: str) -> str:
    """Saves the compiled program, and prints and gives the report."""
    line = [built_file("bin/graphkiln"), "compile", model, *flags, "--enable-offload-copy", "--output", path]
    done = subprocess.run(line, stdout=subprocess.PIPE, text=True, errors="replace")
    print(done.stdout, end="", flush=True)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return done.stdout


def _serve(options: argparse.Namespace, listener: socket.socket, path: str, report: str) -> None:
    isolation.set_environment(local=options.address is None)
    import uvicorn

    from .deployment import BATCHES_PER_REPLICA, deploy
    from .front import Front, Limits
    from .scheduler import Scheduler

    target = re.findall(r"^Target: (\w+)", report, re.MULTILINE)[0]
    host, port = listener.getsockname()[:2]
    # A server that is started again takes the place of the one that it left on a cluster.
    application = re.sub(r"\W", "-", f"graphkiln-{socket.gethostname()}-{host}-{port}")
    with deploy(application, path, target, options.replicas, options.cores, options.address) as replicas:
        model = replicas.describe(batched=options.max_batch > 1)
        for note in model.notes:
            if note not in report:
                print(f"Note: {note}")
        if model.axes:
            print(f"Batching: up to {options.max_batch} rows along {model.axes.dimension!r}")
        elif model.why_unbatched:
            print(f"Note: requests run one by one, since {model.why_unbatched}")
        scheduler = Scheduler(
            replicas.run, options.replicas * BATCHES_PER_REPLICA, model.axes, options.max_batch
        )
        limits = Limits(options.max_requests, options.max_request_mib << 20, options.timeout)
        front = Front(options.name, model.signature, scheduler, replicas.running, limits)
        config = uvicorn.Config(front.application(), log_level="error", lifespan="off", ws="none")
        listener.listen(config.backlog)
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/v2/models/{options.name}"
        print(f"Serving {url} from {options.replicas} replica{'s' * (options.replicas > 1)}", flush=True)
        # Ray has installed a handler of its own. Once the open requests are answered, uvicorn calls ours.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        uvicorn.Server(config).run([listener])


def main(words: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options, flags = _parse(words)
        if not all(map(importlib.util.find_spec, ("ray", "starlette", "uvicorn"))):
            raise UnavailableError("serving needs Ray Serve: pip install 'graphkiln[serve]'")
        if options.address not in (None, "auto"):
            _check_cluster(options.address)
        with (
            contextlib.suppress(KeyboardInterrupt),
            _bind(options.host, options.port) as listener,
            tempfile.TemporaryDirectory(prefix="graphkiln-") as folder,
        ):
            path = os.path.join(folder, "program.mxr")
            _serve(options, listener, path, _compile(options.model, flags, path))
    except _errors.Error as error:
        print(f"graphkiln: error: {error}", file=sys.stderr)
        return _EXIT_CODES.get(type(error), 70)
    return 0
