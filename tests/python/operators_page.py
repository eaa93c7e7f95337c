"""Writes docs/operators.md, from the importer's table and a run of ONNX's node tests on the CPU."""

import os
import textwrap
from collections import Counter, defaultdict

import node_tests
import onnx
from support import ROOT

import graphkiln


def paragraph(text: str) -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False)


def qualified(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else name


def operator_of(case) -> str:
    node = case.model.graph.node[0]
    return qualified(node.domain, node.op_type)


def page() -> str:
    cases = node_tests.load_cases()
    chosen = [case for case in cases if not node_tests.exclusion(case.name)]
    failures = dict(node_tests.run_all(chosen, "CPU", len(os.sched_getaffinity(0))))
    passed = {name for name, failure in failures.items() if failure is None}
    operators = {case.name: operator_of(case) for case in cases}
    # An expanded test counts for the operator that it expands.
    operators = {name: operators.get(name.split("_expanded")[0], own) for name, own in operators.items()}
    totals, passes = Counter(operators.values()), Counter(operators[name] for name in passed)

    supported = graphkiln.get_onnx_operators()
    domains = defaultdict(list)
    for name in supported:
        domain, _, short = name.rpartition(".")
        domains[domain].append(f"{short} ({passes[name]}/{totals[name]})" if totals[name] else short)
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    excluded = defaultdict(list)
    for case in cases:
        excluded[node_tests.exclusion(case.name)].append(case.name.removeprefix("test_"))

    parts = [
        "# ONNX operators",
        paragraph(
            f"Of the {len(cases)} node tests of onnx {onnx.__version__}, {len(passed)} "
            f"({len(passed) / len(cases):.1%}) pass on `cpu` and {len(cases) - len(chosen)} are excluded. "
            "`python tests/python/operators_page.py` runs them and writes this page. "
            "The figures after an operator are the tests of it that pass, and all its tests."
        ),
    ]
    for domain, names in sorted(domains.items()):
        parts += [f"## {domain or 'The standard domain'}", paragraph(", ".join(names) + ".")]
    parts += [
        "## Standard operators that are not supported",
        paragraph(", ".join(sorted(standard - set(supported))) + "."),
    ]
    rows = [f"| {why} | {len(names)} | {', '.join(names)} |" for why, names in excluded.items() if why]
    parts += ["## Excluded tests", "\n".join(["| reason | count | tests |", "|---|---|---|", *rows])]
    if failed := sorted(failures.keys() - passed):
        parts += ["## Failing tests", paragraph(", ".join(failed) + ".")]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (ROOT / "docs" / "operators.md").write_text(page())
