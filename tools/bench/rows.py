# SPDX-License-Identifier: GPL-2.0
"""What the benchmarks measure."""

from dataclasses import dataclass, replace
from enum import Enum, auto

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MODES = ("count", "wall")
STACKS = ("ferrule", "rxe", "tcp")
SMALL = 48
BOTTLENECK_BITS_PER_SECOND = 100_000_000


class Tool(Enum):
    PERFTEST = auto()
    LOAD = auto()
    FIO = auto()


class Link(Enum):
    VETH = auto()
    ONE_DEVICE = auto()
    IPV6 = auto()
    TO_RXE = auto()
    FROM_RXE = auto()
    NO_OFFLOADS = auto()
    LOSSY = auto()
    BOTTLENECK = auto()
    VIRTIO = auto()


class Unit(Enum):
    BANDWIDTH = auto()
    RATE = auto()
    TIME = auto()
    LONG_TIME = auto()
    BYTES = auto()
    NUMBER = auto()
    RATIO = auto()
    LINK_USE = auto()


@dataclass(frozen=True)
class Trial:
    """One run of a program. It gives several figures, so rows can share it."""

    tool: Tool
    options: str
    size: int
    link: Link = Link.VETH
    messages: int = 0
    """How many perftest sends on each QP. The other tools run for a time."""
    length: int = 1
    """How many times longer than usual the load program runs."""


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: Unit
    trial: Trial
    figure: str = "time"
    goals: tuple[float | None, float | None] = (None, None)
    """The gain over rxe to reach, by mode."""
    modes: tuple[str, ...] = MODES
    tcp_modes: tuple[str, ...] = ()
    beside_rxe: bool = True

    def stacks(self, mode: str) -> list[str]:
        wanted = (True, self.beside_rxe, mode in self.tcp_modes)
        return [stack for stack, is_wanted in zip(STACKS, wanted, strict=True) if is_wanted]


def size_name(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} B"


COUNT, WALL = ("count",), ("wall",)
VERBS = ("write", "read", "send")


def bulk(
    suffix: str,
    title: str,
    goals: tuple[float | None, float],
    options: str = "-t 8",
    messages: int = 48,
    link: Link = Link.VETH,
) -> list[Row]:
    return [
        Row(
            verb + suffix,
            verb.capitalize() + title,
            Unit.BANDWIDTH,
            Trial(Tool.PERFTEST, f"ib_{verb}_bw {options}", MIB, link, messages),
            goals=goals,
            modes=MODES if goals[0] else WALL,
            tcp_modes=MODES if verb == "write" and (not suffix or not goals[0]) else (),
        )
        for verb in VERBS
    ]


def small(name: str, title: str, command: str, goals: tuple[float, float]) -> Row:
    trial = Trial(Tool.PERFTEST, command, SMALL, messages=8192)
    return Row(name, title, Unit.RATE, trial, goals=goals)


def nvme(verb: str, size: int, depth: int, unit: Unit) -> Row:
    title = f"NVMe-oF {size_name(size)} {verb}s at depth {depth}"
    trial = Trial(Tool.FIO, f"--rw rand{verb} --iodepth {depth}", size)
    return Row(f"nvme-{verb}-{size}", title, unit, trial, goals=(None, 2 if depth > 1 else None))


def load(name: str, title: str, options: str, size: int, link: Link = Link.VETH) -> Row:
    depth = min(64, max(1, 4 * MIB // size))
    trial = Trial(Tool.LOAD, f"--depth {depth} {options}", size, link)
    unit = Unit.BANDWIDTH if size >= 4 * KIB else Unit.RATE
    return Row(name, f"{title}, {size_name(size)}", unit, trial)


def on_path(suffix: str, title: str, link: Link) -> list[Row]:
    return [
        load(f"write-{suffix}", f"Write {title}", "--write", MIB, link),
        load(f"read-{suffix}", f"Read {title}", "--read", MIB, link),
        load(f"small-{suffix}", f"Send {title}", "--send", SMALL, link),
    ]


LATENCY = Trial(Tool.PERFTEST, "ib_send_lat", SMALL, messages=1000)
HEADLINE = [
    *bulk("", "", (2.3, 2)),
    *bulk("-mtu1024", " at MTU 1024", (4.5, 3.5), "-t 8 -m 1024", 24),
    *bulk("-16qps", " at MTU 1024 on 16 QPs", (4.5, 3.5), "-t 4 -m 1024 -q 16", 5),
    *bulk("-one-device", " within one device", (7, 5), link=Link.ONE_DEVICE),
    small("small-sends", "Small sends posted singly", "ib_send_bw", (3, 2.5)),
    small("small-send-lists", "Small sends in lists of 32", "ib_send_bw -l 32 -Q 32", (8, 5)),
    Row("latency", "Small send one way", Unit.TIME, LATENCY, goals=(2, 2), tcp_modes=MODES),
    Row("latency-p99", "Its 99th percentile", Unit.TIME, LATENCY, "p99", (None, 2)),
    *(
        replace(row, modes=MODES)
        for row in bulk("-loss", " with 1% loss each way", (None, 8), "-t 8", 24, Link.LOSSY)[:2]
    ),
    *(nvme(verb, 4 * KIB, 16, Unit.RATE) for verb in ("write", "read")),
    *(nvme(verb, 128 * KIB, 16, Unit.BANDWIDTH) for verb in ("write", "read")),
]

SIZES = (1, 7, 64, 1023, 4 * KIB, 4097, 16 * KIB, 65_537, 256 * KIB, MIB, 4_194_301, 64 * MIB)
BY_SIZE = [
    replace(
        load(f"{verb}-{size}", verb.capitalize(), f"--{verb}", size),
        unit=Unit.TIME,
        tcp_modes=WALL if verb == "send" else (),
    )
    for size in SIZES
    for verb in VERBS
]

KINDS = [
    load("ud-small", "UD send", "--ud", SMALL),
    load("ud", "UD send", "--ud", 4 * KIB),
    load("uc-small", "UC send", "--uc", SMALL),
    load("uc", "UC send", "--uc", 64 * KIB),
    load("uc-write", "UC write with immediate", "--uc --write-immediate --depth 2", MIB),
    load("srq-small", "Send to an SRQ", "--srq", SMALL),
    load("srq", "Send to an SRQ", "--srq", 64 * KIB),
    load("fetch-add", "Fetch and add", "--fetch-add", 8),
    load("compare-swap", "Compare and swap", "--compare-swap", 8),
    load("sges-small", "Send with 32 SGEs", "--sges 32", 512),
    load("sges", "Send with 32 SGEs", "--sges 32", 64 * KIB),
    load("sges-read", "Read with 32 SGEs", "--read --sges 32", 64 * KIB),
    load("odp-small", "Send, paged on demand", "--on-demand", SMALL),
    load("odp-write", "Write, paged on demand", "--write --on-demand", MIB),
    load("odp-read", "Read, paged on demand", "--read --on-demand", MIB),
    load("odp-faults", "Write to absent pages", "--write --on-demand --cold --depth 1", MIB),
    nvme("read", 512, 1, Unit.RATE),
]

PATHS = [
    *on_path("ipv6", "over IPv6", Link.IPV6),
    *on_path("no-offloads", "with offloads off", Link.NO_OFFLOADS),
    *on_path("to-rxe", "by Ferrule, rxe responding", Link.TO_RXE),
    *on_path("from-rxe", "by rxe, Ferrule responding", Link.FROM_RXE),
]

MANY_QPS = Trial(Tool.LOAD, "--write --qps 10000 --few 10 --depth 10 --idle", SMALL, length=4)
SCALE = [
    Row("register", "Registering 1 GiB", Unit.LONG_TIME, Trial(Tool.LOAD, "--register", GIB)),
    Row("connect", "Creating and connecting a QP", Unit.TIME, MANY_QPS, "connect"),
    Row("10-qps", "Small write among 10 QPs", Unit.TIME, MANY_QPS, "few"),
    Row("10000-qps", "Small write among 10,000 QPs", Unit.TIME, MANY_QPS),
    Row("qp-scaling", "The second over the first", Unit.RATIO, MANY_QPS, "growth"),
    Row("idle-memory", "Memory of an idle QP", Unit.BYTES, MANY_QPS, "memory"),
    Row("idle-timers", "Timers of all idle QPs", Unit.NUMBER, MANY_QPS, "timers", beside_rxe=False),
]


def sharing(verb: str, mtu: int) -> list[Row]:
    """In wall time the emulator would be the limit, and not the link."""
    options = f"--{verb} --qps 8 --depth 32 --mtu {mtu}"
    trial = Trial(Tool.LOAD, options, 64 * KIB, Link.BOTTLENECK, length=80)
    name, title = f"{verb}-mtu{mtu}", f"{verb.capitalize()} at MTU {mtu}"
    return [
        Row(f"use-{name}", f"{title}: payload", Unit.LINK_USE, trial, modes=COUNT),
        Row(
            f"spread-{name}",
            f"{title}: fastest QP over slowest",
            Unit.RATIO,
            trial,
            "spread",
            modes=COUNT,
        ),
    ]


CONGESTION = [*sharing("write", 1024), *sharing("write", 4096), *sharing("read", 1024)]

VIRTIO = [
    *bulk("-virtio", "", (None, 1.5), "-t 8", 8, Link.VIRTIO),
    Row(
        "latency-virtio",
        "Small send one way",
        Unit.TIME,
        replace(LATENCY, link=Link.VIRTIO, messages=200),
        modes=WALL,
        tcp_modes=WALL,
    ),
]

# Each group is one table.
GROUPS = {
    "headline": HEADLINE,
    "sizes": BY_SIZE,
    "kinds": KINDS,
    "paths": PATHS,
    "scale": SCALE,
    "congestion": CONGESTION,
    "virtio": VIRTIO,
}
ROWS = {row.name: row for group in GROUPS.values() for row in group}
SELECTIONS = {
    **{name: [row] for name, row in ROWS.items()},
    **GROUPS,
    "sweep": [*BY_SIZE, *KINDS, *PATHS, *SCALE, *CONGESTION],
}
