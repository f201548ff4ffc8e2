# SPDX-License-Identifier: GPL-2.0
"""Measures Ferrule beside rxe and TCP, in one guest for each mode."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from rows import MIB, MODES, ROWS, STACKS, Kind, Row

BENCH = Path(__file__).resolve().parent
LINK_GROUPS = "linkgroup"
TITLES = {"count": "Instructions, both ends together", "wall": "Wall time, 2 CPUs"}

# Each unit's name, and its value from the nanoseconds and the bytes of one message.
UNITS: dict[tuple[str, Kind], tuple[str, Callable[[float, int], float]]] = {
    ("count", Kind.BANDWIDTH): ("per byte", lambda ns, size: ns / size),
    ("count", Kind.MESSAGE_RATE): ("per message", lambda ns, _: ns),
    ("count", Kind.LATENCY): ("one way", lambda ns, _: ns),
    ("wall", Kind.BANDWIDTH): ("MiB/s", lambda ns, size: size / MIB / ns * 1e9),
    ("wall", Kind.MESSAGE_RATE): ("messages/s", lambda ns, _: 1e9 / ns),
    ("wall", Kind.LATENCY): ("µs one way", lambda ns, _: ns / 1e3),
}


@dataclass
class Result:
    mode: str
    row: str
    unit: str
    samples: dict[str, list[float]]
    medians: dict[str, float]
    gain_over_rxe: float | None
    """Above 1 where Ferrule is better, whatever the unit."""
    complete: bool


def summarize(mode: str, row: Row, nanoseconds: dict[str, list[float]], repeats: int) -> Result:
    unit, convert = UNITS[mode, row.kind]
    typical = {stack: statistics.median(taken) for stack, taken in nanoseconds.items() if taken}
    return Result(
        mode,
        row.name,
        unit,
        {stack: [convert(ns, row.size) for ns in taken] for stack, taken in nanoseconds.items()},
        {stack: convert(ns, row.size) for stack, ns in typical.items()},
        typical["rxe"] / typical["ferrule"] if {"rxe", "ferrule"} <= typical.keys() else None,
        all(len(taken) == repeats for taken in nanoseconds.values()),
    )


def boot(mode: str, folder: str, job: list[str]) -> None:
    options = ["--timeout", "0", "--results", folder, *(["--count"] if mode == "count" else [])]
    if subprocess.run([BENCH.parent / "vm/run", *options, *job], check=False).returncode:
        sys.exit(f"the {mode} benchmarks broke off")


def run_guest(mode: str, rows: list[Row], repeats: int) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        boot(mode, folder, [str(BENCH / "guest.py"), mode, str(repeats), *(r.name for r in rows)])
        samples = json.loads(Path(folder, "samples.json").read_text())
    return [summarize(mode, row, samples[row.name], repeats) for row in rows]


def run_link_groups(mode: str, repeats: int, output: Path) -> None:
    """They have rows and rivals of their own, so their guest prints its own table."""
    with tempfile.TemporaryDirectory() as folder:
        boot(mode, folder, [str(BENCH / "linkgroup.py"), mode, str(repeats)])
        output.write_text(Path(folder, "linkgroup.json").read_text() + "\n")
    print(f"\nEvery sample of the link groups is in {output}")


def figure(result: Result, stack: str) -> str:
    if stack not in result.medians:
        return "failed" if stack in result.samples else ""
    value = result.medians[stack]
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def print_table(mode: str, results: list[Result]) -> None:
    line = "{:<18}{:<13}{:>10}{:>10}{:>10}{:>15}".format
    print(f"\n{TITLES[mode]}")
    print(line("", "", *STACKS, "gain over rxe"))
    for result in results:
        gain = f"{result.gain_over_rxe:.2f}x" if result.gain_over_rxe else ""
        print(line(result.row, result.unit, *(figure(result, stack) for stack in STACKS), gain))


def parse_arguments() -> argparse.Namespace:
    names = [*(row.name for row in ROWS), LINK_GROUPS]
    parser = argparse.ArgumentParser(prog="tools/bench/run", description=__doc__)
    parser.add_argument("rows", nargs="*", choices=names, metavar="ROW", help=", ".join(names))
    parser.add_argument("--mode", choices=MODES, help="count instructions, or time; default both")
    parser.add_argument("--repeats", type=int, default=3, help="default %(default)s")
    parser.add_argument("--json", type=Path, default=Path("bench.json"), help="default %(default)s")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if LINK_GROUPS in (arguments.rows or [LINK_GROUPS]):
        for mode in [arguments.mode] if arguments.mode else MODES:
            output = arguments.json.with_stem(f"{arguments.json.stem}-{LINK_GROUPS}-{mode}")
            run_link_groups(mode, arguments.repeats, output)
        if arguments.rows == [LINK_GROUPS]:
            return
    chosen = [row for row in ROWS if not arguments.rows or row.name in arguments.rows]
    tables = {}
    for mode in [arguments.mode] if arguments.mode else MODES:
        if rows := [row for row in chosen if mode in row.iterations]:
            tables[mode] = run_guest(mode, rows, arguments.repeats)
    if not tables:
        sys.exit("none of those rows runs in that mode")

    for mode, table in tables.items():
        print_table(mode, table)
    results = [result for table in tables.values() for result in table]
    arguments.json.write_text(json.dumps([asdict(result) for result in results], indent=2) + "\n")
    print(f"\nEvery sample is in {arguments.json}")
    if not all(result.complete for result in results):
        sys.exit("some measurements failed")


if __name__ == "__main__":
    main()
