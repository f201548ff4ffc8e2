# SPDX-License-Identifier: GPL-2.0
"""Turns samples into tables, in the form that Documentation/performance.rst has, and a plot."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from rows import BOTTLENECK_BITS_PER_SECOND, MIB, MODES, SIZES, STACKS, VERBS, Row, Unit, size_name
from tabulate import tabulate

NAMES = {"ferrule": "Ferrule", "rxe": "rxe", "tcp": "TCP"}
MODE_TITLES = {"count": "Instructions, both ends together", "wall": "Wall time, 2 CPUs"}

# A unit's name, and its value from a sample and the bytes of one message.
type Conversion = tuple[str, Callable[[float, int], float]]
AS_IT_IS: Conversion = ("", lambda value, _: value)
COMMON: dict[Unit, Conversion] = {
    Unit.BYTES: ("bytes", lambda value, _: value),
    Unit.LINK_USE: (
        "% of the link",
        lambda ns, size: 8e11 * size / ns / BOTTLENECK_BITS_PER_SECOND,
    ),
}
UNITS: dict[str, dict[Unit, Conversion]] = {
    "count": {
        **COMMON,
        Unit.BANDWIDTH: ("per byte", lambda ns, size: ns / size),
        Unit.RATE: ("each", lambda ns, _: ns),
        Unit.LONG_TIME: ("millions", lambda ns, _: ns / 1e6),
    },
    "wall": {
        **COMMON,
        Unit.BANDWIDTH: ("MiB/s", lambda ns, size: size / MIB / ns * 1e9),
        Unit.RATE: ("per second", lambda ns, _: 1e9 / ns),
        Unit.TIME: ("µs", lambda ns, _: ns / 1e3),
        Unit.LONG_TIME: ("ms", lambda ns, _: ns / 1e6),
    },
}


@dataclass
class Result:
    mode: str
    row: Row
    raw: dict[str, list[float]]
    """Each stack's samples, of which a lower one is always better."""

    @property
    def unit(self) -> str:
        return UNITS[self.mode].get(self.row.unit, AS_IT_IS)[0]

    def convert(self, sample: float) -> float:
        return UNITS[self.mode].get(self.row.unit, AS_IT_IS)[1](sample, self.row.trial.size)

    @property
    def medians(self) -> dict[str, float]:
        return {stack: statistics.median(taken) for stack, taken in self.raw.items() if taken}

    @property
    def gain(self) -> float | None:
        medians = self.medians
        if self.row.unit is Unit.RATIO or not {"rxe", "ferrule"} <= medians.keys():
            return None
        return medians["rxe"] / medians["ferrule"]

    def as_json(self) -> dict[str, object]:
        return {
            "mode": self.mode,
            "row": self.row.name,
            "unit": self.unit,
            "samples": {stack: list(map(self.convert, taken)) for stack, taken in self.raw.items()},
            "medians": {stack: self.convert(median) for stack, median in self.medians.items()},
            "gain_over_rxe": self.gain,
        }

    def figure(self, stack: str) -> str:
        if stack not in self.medians:
            return "failed" if stack in self.raw else ""
        value = self.convert(self.medians[stack])
        if value >= 100 or self.row.unit is Unit.NUMBER:
            return f"{value:,.0f}"
        return f"{value:.1f}" if value >= 20 else f"{value:.2f}"

    def gain_text(self) -> str:
        return f"{self.gain:.2f}x" if self.gain else ""


def render(headings: list[str], lines: list[list[str]]) -> str:
    """Leaves out the columns that are empty."""
    columns = [column for column in zip(headings, *lines, strict=True) if any(column[1:])]
    kept_headings, *kept_lines = zip(*columns, strict=True)
    alignment = ["left", *["right"] * (len(columns) - 1)]
    return str(
        tabulate(kept_lines, kept_headings, "rst", disable_numparse=True, colalign=alignment)
    )


def table(results: list[Result]) -> str:
    lines = []
    for result in results:
        goal = result.row.goals[MODES.index(result.mode)]
        title = ", ".join(filter(None, (result.row.title, result.unit)))
        figures = [result.figure(stack) for stack in STACKS]
        lines.append([title, *figures, result.gain_text(), f"{goal:g}x" if goal else ""])
    return render(["Work", *NAMES.values(), "Gain", "Goal"], lines)


def table_by_size(results: list[Result]) -> str:
    """Ferrule's cost for one message, and its gain."""
    by_name = {result.row.name: result for result in results}
    lines = []
    for size in SIZES:
        line = [size_name(size)]
        for verb in VERBS:
            result = by_name.get(f"{verb}-{size}")
            line += [result.figure("ferrule"), result.gain_text()] if result else ["", ""]
        if any(line[1:]):
            lines.append([*line, result.figure("tcp") if result else ""])
    headings = [heading for verb in VERBS for heading in (verb.capitalize(), "Gain")]
    return render(["Size", *headings, "TCP"], lines)


def plot(by_mode: dict[str, list[Result]], path: Path) -> None:
    """For each mode, the speed against the size of a message, above the gain over rxe."""
    figure = Figure(figsize=(6.5 * len(by_mode), 8), layout="constrained")
    columns = figure.subplots(2, len(by_mode), sharex=True, squeeze=False, height_ratios=(2, 1)).T
    for (mode, results), (speeds, gains) in zip(by_mode.items(), columns, strict=True):
        for verb, style in zip(VERBS, ("o-", "s--", "^:"), strict=True):
            of_verb = {r.row.trial.size: r for r in results if r.row.name.startswith(verb)}
            for colour, stack in enumerate(STACKS):
                points = [
                    (size, UNITS[mode][Unit.BANDWIDTH][1](result.medians[stack], size))
                    for size, result in of_verb.items()
                    if stack in result.medians
                ]
                if points:
                    label = f"{NAMES[stack]} {verb}"
                    speeds.plot(*zip(*points, strict=True), style, color=f"C{colour}", label=label)
            gains.plot(
                list(of_verb), [r.gain for r in of_verb.values()], style, color="C0", label=verb
            )
        speeds.set(title=MODE_TITLES[mode], yscale="log")
        speeds.set_ylabel("Instructions per byte" if mode == "count" else "MiB/s")
        gains.axhline(1, color="C1", label="rxe")
        gains.set(xscale="log", xlabel="Message size", ylabel="Gain over rxe", ylim=(0, None))
        ticks = [1, 32, 1 << 10, 32 << 10, MIB, 64 * MIB]
        gains.set_xticks(ticks, [size_name(size) for size in ticks])
        gains.tick_params(axis="x", which="minor", bottom=False)
        for axes in (speeds, gains):
            axes.grid(alpha=0.3)
            axes.legend()
    figure.savefig(path)
