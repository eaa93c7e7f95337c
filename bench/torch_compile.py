"""Times torch.compile with graphkiln's backend, beside graphkiln's ONNX path and Inductor, in fp16.

usage: torch_compile.py [--cpu] [--ways WAY...] WORKLOAD...      (prints a JSON line a way and workload)

Each way and workload is compiled in a process of its own, all at once, and then timed alone. A time is that
of one call from Python, with the wait for its result. The ways:

  onnx       the workload's ONNX graph after quantize_fp16, on arguments that are already on the device
  graphkiln  the fp32 model, with options={"precision": "fp16"}: the same inputs, outputs and weights
  half       the model after .half(), channels-last
  inductor   that model, with frozen weights and CUDA graphs
  emptied    the model with an empty graph in its place, so that only Dynamo checks and fetches its weights
"""

import argparse
import json
import multiprocessing
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import prepare
import torch
import torch._inductor.config
import workloads
from torch import Tensor, nn

import graphkiln
from graphkiln._torch.backend import compile_graph

WAYS = ["onnx", "graphkiln", "half", "inductor", "emptied"]
Call = Callable[[], Any]


def through_onnx(name: str, model: nn.Module, inputs: dict[str, Tensor], folder: Path, device: str) -> Call:
    prepare.write_weights(model, prepare.prepare_blank(name, folder), folder / "weights")
    program = graphkiln.parse_onnx(folder / "model.onnx")
    graphkiln.quantize_fp16(program)
    program.compile(graphkiln.get_target("gpu" if device == "cuda" else "cpu"), offload_copy=False)
    arguments = {key: graphkiln.argument(x) for key, x in inputs.items()}
    return lambda: program.run_async(arguments)[0]


def run_nothing(module: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., Any]:
    results = module(*inputs)
    return lambda *_: results


def through_pytorch(way: str, model: nn.Module, inputs: list[Tensor]) -> Call:
    if way in ("half", "inductor"):
        model = model.half().to(memory_format=torch.channels_last)
        inputs = [x.to(torch.half, memory_format=torch.channels_last) if x.dim() == 4 else x for x in inputs]
    torch._inductor.config.freezing = way == "inductor"  # As an option it would come too late for Dynamo.
    backend, options = {
        "graphkiln": (compile_graph, {"fallback": False, "precision": "fp16"}),
        "half": (compile_graph, {"fallback": False}),
        "inductor": ("inductor", {"triton.cudagraphs": True}),
        "emptied": (run_nothing, None),
    }[way]
    compiled = torch.compile(model, backend=backend, options=options, fullgraph=True)
    return lambda: compiled(*inputs)


def milliseconds(call: Call, wait: Call, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        wait()
        times.append(round((time.perf_counter() - start) * 1e3, 4))
    return times


def queued(call: Call, wait: Call, count: int = 40) -> float:
    """The time for each of many calls, with one wait after the last."""
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return round((time.perf_counter() - start) * 1e3 / count, 4)


@torch.no_grad()
def measure(way: str, name: str, device: str, compile_limit: int, barrier: Any, lock: Any) -> None:
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    row: dict[str, object] = {"workload": name, "way": way}
    with tempfile.TemporaryDirectory() as folder:
        try:
            signal.alarm(compile_limit)
            model, inputs = workloads.build(workloads.WORKLOADS[name], device, torch.float32)
            expected = model(*inputs.values())
            start = time.perf_counter()
            if way == "onnx":
                call = through_onnx(name, model, inputs, Path(folder), device)
            else:
                call = through_pytorch(way, model, list(inputs.values()))
            row["error"] = float((torch.from_dlpack(call()) - expected).norm() / expected.norm())
            row["first_call_s"] = round(time.perf_counter() - start, 1)
            milliseconds(call, wait, 0)
            if way == "graphkiln":
                least, one = (
                    torch.compile(lambda x: x + 1, backend=compile_graph),
                    torch.ones(1, device=device),
                )
                least(one)
        finally:
            signal.alarm(0)
            barrier.wait()
        with lock:
            milliseconds(call, wait, 0.05)
            times = milliseconds(call, wait, 0.2)
            row |= {
                "ms": statistics.median_low(times),
                "least_ms": min(times),
                "queued_ms": queued(call, wait),
            }
            if way == "graphkiln":  # The host's time alone, for a graph of one addition on one element.
                row["empty_graph_ms"] = statistics.median_low(
                    milliseconds(lambda: least(one), lambda: None, 0.05)
                )
            wait()
            print(json.dumps(row), flush=True)


def job(way: str, name: str, device: str, compile_limit: int, barrier: Any, lock: Any) -> None:
    try:
        measure(way, name, device, compile_limit, barrier, lock)
    finally:
        barrier.wait()  # Closing a device would disturb those that are still timed.


def give_up(*_: object) -> None:
    raise TimeoutError("the compile took too long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="+", choices=workloads.WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--compile-limit", type=int, default=360, metavar="SECONDS")
    arguments = parser.parse_args()
    signal.signal(signal.SIGALRM, give_up)
    pairs = [(way, name) for name in arguments.workloads for way in arguments.ways]
    context = multiprocessing.get_context("fork")
    shared = (
        "cpu" if arguments.cpu else "cuda",
        arguments.compile_limit,
        context.Barrier(len(pairs)),
        context.Lock(),
    )
    processes = [context.Process(target=job, args=(*pair, *shared)) for pair in pairs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    raise SystemExit(any(process.exitcode for process in processes))


if __name__ == "__main__":
    main()
