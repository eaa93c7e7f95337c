"""Checks the models that export_zoo.py wrote: attention is fused, and results are right in fp32 and fp16.

usage: check_zoo.py FOLDER [--ref|--cpu|--gpu]
"""

import subprocess
import sys
from pathlib import Path

DRIVER = Path(__file__).resolve().parents[2] / "build" / "bin" / "graphkiln"


def drive(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([DRIVER, *arguments], capture_output=True, text=True, check=False)


def find_faults(model: Path, target: list[str]) -> list[str]:
    graph = drive("read", "--optimize", model).stdout
    faults = [] if "::attention[" in graph and "softmax[" not in graph else ["attention is not fused"]
    for precision in ([], ["--fp16"]):
        verification = drive("verify", model, *target, *precision)
        if verification.returncode != 0:
            faults.append(verification.stdout + verification.stderr)
    return faults


def main(root: Path, target: list[str]) -> int:
    models = sorted(path.parent for path in root.glob("[!.]*/model.onnx"))
    passed = 0
    for model in models:
        faults = find_faults(model, target)
        print(f"{model.name}: {'; '.join(faults) or 'ok'}")
        passed += not faults
    print(f"{passed} of {len(models)} passed")
    return 0 if models and passed == len(models) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
