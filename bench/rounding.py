#!/usr/bin/env python3
"""The error that plain rounding to fp8 or int4 gives a workload in PyTorch, to set beside that of ours.

Linear layers have their operands rounded and compute as before. fp8 scales each row of a weight, and each
input, to its largest value. int4 spreads 16 levels over each 128 weights, and spares the vocabulary's layer.
"""

import argparse

import torch
import workloads
from torch import Tensor, nn

GROUP = 128


def to_fp8(x: Tensor, peak: Tensor) -> Tensor:
    step = peak.float() / torch.finfo(torch.float8_e4m3fn).max
    return ((x / step).to(torch.float8_e4m3fn).float() * step).to(x.dtype)


def to_int4(weight: Tensor) -> Tensor:
    groups = weight.float().reshape(-1, GROUP)
    low, high = groups.aminmax(dim=1, keepdim=True)
    step = (high - low) / 15
    return (((groups - low) / step).round() * step + low).reshape(weight.shape).to(weight.dtype)


def round_layers(model: nn.Module, precision: str) -> None:
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear) and precision == "fp8":
            layer.weight.copy_(to_fp8(layer.weight, layer.weight.abs().amax(1, keepdim=True)))
            layer.register_forward_pre_hook(lambda _, inputs: to_fp8(inputs[0], inputs[0].abs().max()[None]))
        elif isinstance(layer, nn.Linear) and not name.endswith("lm_head"):
            layer.weight.copy_(to_int4(layer.weight))


def error_of(name: str, precision: str) -> float:
    device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
    model, inputs = workloads.build(workloads.WORKLOADS[name], device, dtype)

    def first_output() -> Tensor:
        result = model(*inputs.values())
        return (result[0] if isinstance(result, tuple) else result).float()

    want = first_output()
    round_layers(model, precision)
    return float((first_output() - want).norm() / want.norm())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("precision", choices=["fp8", "int4"])
    parser.add_argument("workloads", nargs="+", choices=workloads.WORKLOADS)
    arguments = parser.parse_args()
    for workload in arguments.workloads:
        print(f"{workload}, {arguments.precision}: {error_of(workload, arguments.precision):.1e}")
