# SPDX-License-Identifier: GPL-2.0
"""Measures Ferrule beside rxe and TCP, in one guest for each mode."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import report
from report import Result
from rows import GROUPS, MODES, ROWS, SELECTIONS, Link, Row

BENCH = Path(__file__).resolve().parent
LINK_GROUPS = "linkgroup"
# Counts repeat within about 1%.
REPEATS = {"count": 1, "wall": 3}


def boot(launcher: str, mode: str, *job: str | Path) -> Iterator[str]:
    """Gives the lines that the guest prints."""
    options = ["--timeout", "0", *(["--count"] if mode == "count" else [])]
    command: list[str | Path] = [BENCH.parent / "vm" / launcher, *options, *job]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as guest:
        yield from guest.stdout or ()
    if guest.returncode:
        sys.exit(f"the {mode} benchmarks broke off")


def measure(mode: str, rows: list[Row], repeats: int) -> list[Result]:
    results = {row.name: Result(mode, row, {s: [] for s in row.stacks(mode)}) for row in rows}
    for launcher in ("run", "pair"):
        names = [
            row.name for row in rows if (row.trial.link is Link.VIRTIO) == (launcher == "pair")
        ]
        if not names:
            continue
        for line in boot(launcher, mode, BENCH / "guest.py", mode, str(repeats), *names):
            if line.startswith('["'):
                name, stack, sample = json.loads(line)
                result = results[name]
                result.raw[stack].append(sample)
                figure = f"{result.convert(sample):,.2f} {result.unit}"
                print(f"{mode}: {name}, {stack}: {figure}", file=sys.stderr, flush=True)
            else:
                print(line, end="", file=sys.stderr, flush=True)
    return list(results.values())


def run_link_groups(mode: str, repeats: int, output: Path) -> None:
    """They have rows and rivals of their own, so their guest prints its own table."""
    with tempfile.TemporaryDirectory() as folder:
        for line in boot(
            "run", mode, "--results", folder, BENCH / "linkgroup.py", mode, str(repeats)
        ):
            print(line, end="", flush=True)
        output.write_text(Path(folder, "linkgroup.json").read_text() + "\n")
    print(f"\nEvery sample of the link groups is in {output}")


def publish(results: list[Result], output: Path) -> None:
    by_size = {}
    for mode in MODES:
        for name, group in GROUPS.items():
            if not (found := [r for r in results if r.mode == mode and r.row in group]):
                continue
            print(f"\n{name}: {report.MODE_TITLES[mode]}\n")
            print(report.table_by_size(found) if name == "sizes" else report.table(found))
            if name == "sizes":
                by_size[mode] = found
    output.write_text(json.dumps([result.as_json() for result in results], indent=2) + "\n")
    print(f"\nEvery sample is in {output}")
    if by_size:
        report.plot(by_size, output.with_suffix(".png"))
        print(f"The plot against message size is {output.with_suffix('.png')}")


def parse_arguments() -> argparse.Namespace:
    groups = [f"{name}: {' '.join(row.name for row in rows)}." for name, rows in GROUPS.items()]
    parser = argparse.ArgumentParser(
        prog="tools/bench/run",
        description=__doc__,
        epilog="The groups and their rows. " + " ".join(groups),
    )
    parser.add_argument(
        "rows",
        nargs="*",
        metavar="ROW",
        help=f"a row, a group, {LINK_GROUPS}, or sweep for the groups from sizes to congestion",
    )
    parser.add_argument("--mode", choices=MODES, help="count instructions, or time; default both")
    parser.add_argument("--repeats", type=int, help="default 1 for count, and 3 for wall")
    parser.add_argument("--json", type=Path, default=Path("bench.json"), help="default %(default)s")
    arguments = parser.parse_args()
    if arguments.repeats is not None and arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    if unknown := set(arguments.rows) - {*SELECTIONS, LINK_GROUPS}:
        parser.error(f"no such row or group: {', '.join(sorted(unknown))}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    names = arguments.rows or [*GROUPS, LINK_GROUPS]
    modes = [arguments.mode] if arguments.mode else MODES
    repeats = {mode: arguments.repeats or REPEATS[mode] for mode in modes}
    chosen = {row for name in names for row in SELECTIONS.get(name, [])}
    results = []
    for mode in modes:
        rows = [row for row in ROWS.values() if row in chosen and mode in row.modes]
        results += measure(mode, rows, repeats[mode])
    if results:
        publish(results, arguments.json)
    elif LINK_GROUPS not in names:
        sys.exit("none of those rows runs in that mode")
    for mode in modes if LINK_GROUPS in names else ():
        output = arguments.json.with_stem(f"{arguments.json.stem}-{LINK_GROUPS}-{mode}")
        run_link_groups(mode, repeats[mode], output)
    if any(len(taken) < repeats[r.mode] for r in results for taken in r.raw.values()):
        sys.exit("some measurements failed")


if __name__ == "__main__":
    main()
