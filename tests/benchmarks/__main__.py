"""`scripts/benchmark [NAME...]` prints a Markdown table, and exits 1 on a missed target.

With no name it runs all, and writes the table and the chart into the manual.
"""

import compileall
import sys

from tests.benchmarks import (
    acp,
    agents,
    commands,
    extension,
    gateway,
    identity,
    lsp,
    memory,
    report,
    store,
    tools,
    undo,
)
from tests.support.programs import ROOT

MODULES = (acp, tools, commands, memory, undo, agents, gateway, lsp, store, identity, extension)
BENCHMARKS = {
    name.removeprefix("benchmark_"): function
    for module in MODULES
    for name, function in vars(module).items()
    if name.startswith("benchmark_")
}


def main():
    names = sys.argv[1:] or list(BENCHMARKS)
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"Unknown: {', '.join(unknown)}. The benchmarks are: {', '.join(BENCHMARKS)}.")
    for package in ("acp_server", "clients"):  # As an installation would have.
        compileall.compile_dir(ROOT / package, quiet=1)
    print(report.TABLE_HEADER)
    rows = []
    for name in names:
        for row in BENCHMARKS[name]():
            print(report.format_row(row), flush=True)
            rows.append(row)
    if not sys.argv[1:]:
        report.update_manual(rows)
    sys.exit(0 if all(row.is_met for row in rows) else 1)


main()
