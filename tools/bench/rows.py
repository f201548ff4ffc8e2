# SPDX-License-Identifier: GPL-2.0
"""What the benchmarks measure."""

from dataclasses import dataclass
from enum import Enum, auto

MIB = 1 << 20
MODES = ("count", "wall")
STACKS = ("ferrule", "rxe", "tcp")


class Kind(Enum):
    BANDWIDTH = auto()
    MESSAGE_RATE = auto()
    LATENCY = auto()


@dataclass(frozen=True)
class Row:
    name: str
    kind: Kind
    command: str
    size: int
    iterations: dict[str, int]
    """By mode. A row does not run in a mode that is missing."""
    one_device: bool = False
    loss_percent: int = 0
    beside_tcp: bool = False


def bulk(name: str, command: str, *, one_device: bool = False, beside_tcp: bool = False) -> Row:
    iterations = {"count": 64, "wall": 96}
    return Row(name, Kind.BANDWIDTH, f"{command} -t 8", MIB, iterations, one_device, 0, beside_tcp)


SMALL = {"count": 8192, "wall": 8192}

ROWS = (
    bulk("write", "ib_write_bw", beside_tcp=True),
    bulk("read", "ib_read_bw"),
    bulk("send", "ib_send_bw", beside_tcp=True),
    bulk("write-mtu1024", "ib_write_bw -m 1024"),
    bulk("read-mtu1024", "ib_read_bw -m 1024"),
    bulk("send-mtu1024", "ib_send_bw -m 1024"),
    bulk("send-one-device", "ib_send_bw", one_device=True),
    Row("small-sends", Kind.MESSAGE_RATE, "ib_send_bw", 48, SMALL),
    Row("small-send-lists", Kind.MESSAGE_RATE, "ib_send_bw -l 32 -Q 32", 48, SMALL),
    Row("latency", Kind.LATENCY, "ib_send_lat", 48, {"count": 500, "wall": 1000}, beside_tcp=True),
    Row(
        "write-loss",
        Kind.BANDWIDTH,
        "ib_write_bw -t 8",
        MIB,
        {"wall": 32},
        loss_percent=1,
        beside_tcp=True,
    ),
)
