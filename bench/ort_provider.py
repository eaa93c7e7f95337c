"""Times sessions of ONNX Runtime with graphkiln's provider, beside its own CPU provider and a plain program.

usage: ort_provider.py [--target TARGET] [--precision PRECISION] FOLDER...

Each folder is as prepare.py writes it. Inputs and results are on the host.
"""

import argparse
from pathlib import Path

import cpu_peers
import onnxruntime

import graphkiln

ROUNDS, RUNS = 3, 20


def load_provider(model: Path, target: str, precision: str) -> cpu_peers.Run:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    graphkiln.ort.add_provider(options, target, precision=precision)
    session = onnxruntime.InferenceSession(model, options, enable_fallback=False)
    return lambda inputs: session.run(None, inputs)


def load_program(model: Path, target: str, precision: str) -> cpu_peers.Run:
    program = graphkiln.parse_onnx(model)
    if precision == "fp16":
        graphkiln.quantize_fp16(program)
    program.compile(graphkiln.get_target(target), offload_copy=True)
    return program.run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--precision", default="fp32", choices=["fp32", "fp16"])
    parser.add_argument("folders", nargs="+", type=Path)
    arguments = parser.parse_args()
    print("| workload | the provider, ms | `program.run`, ms | ONNX Runtime's CPU provider, ms |")
    print("|---|---:|---:|---:|")
    for folder in arguments.folders:
        model, inputs = folder / "model.onnx", cpu_peers.read_inputs(folder)
        ways = [load(model, arguments.target, arguments.precision) for load in (load_provider, load_program)]
        ways.append(cpu_peers.load_onnxruntime(model, inputs))
        # They take turns, so that all meet the same noise; each keeps its best round.
        rounds = [[cpu_peers.median_ms(run, inputs, RUNS) for run in ways] for _ in range(ROUNDS)]
        cells = " | ".join(f"{min(times):.1f}" for times in zip(*rounds, strict=True))
        print(f"| {folder.name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
