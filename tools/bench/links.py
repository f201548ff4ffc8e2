# SPDX-License-Identifier: GPL-2.0
"""In a guest: puts a stack's link in the state that a trial asks for."""

import contextlib
import os
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from rows import BOTTLENECK_BITS_PER_SECOND, Link

ADDRESS = {"a": "192.0.2.1", "b": "192.0.2.2"}
# netem would drop whole trains, which flatters their sender.
LOSS = """table netdev loss {
    chain ingress {
        type filter hook ingress device wire priority 0
        ether type ip numgen random mod 100 < 1 drop
    }
}"""
# It is on the way in, where the sender cannot see its drops, and meets packets one at a time.
BOTTLENECK = f"""ip link add narrow mtu 9000 up type ifb
    tc qdisc add dev narrow root tbf rate {BOTTLENECK_BITS_PER_SECOND} burst 32k limit 64k
    tc qdisc add dev wire ingress
    tc filter add dev wire ingress matchall action mirred egress redirect dev narrow"""


@dataclass(frozen=True)
class Host:
    """Its namespace and its RDMA device both have its name."""

    name: str

    @property
    def address(self) -> str:
        return ADDRESS[self.name[-1]]

    def command(self, *words: str) -> list[str]:
        return ["nsenter", f"--net=/run/netns/{self.name}", *words]

    def run(self, code: str) -> None:
        subprocess.run(self.command("sh", "-ec", code), stdout=subprocess.DEVNULL, check=True)


class Guest(Host):
    """The first namespace of this guest, `a`, or of its peer, `b`."""

    def command(self, *words: str) -> list[str]:
        if self.name.endswith("a"):
            return list(words)
        return [os.environ["FERRULE_ASK"], "peer", shlex.join(words)]


def attach_cards() -> None:
    for guest in map(Guest, "ab"):
        guest.run(f"""modprobe -a virtio_net ib_uverbs
            ip link set eth0 addrgenmode none up
            ip address add {guest.address}/24 dev eth0""")


def ends(link: Link, stack: str) -> tuple[Host, Host]:
    if link is Link.VIRTIO:
        return Guest(f"{stack}_a"), Guest(f"{stack}_b")
    if stack == "ferrule" and link in (Link.TO_RXE, Link.FROM_RXE):
        stack = "mixed"
    a, b = Host(f"{stack}_a"), Host(f"{stack}_b")
    return {Link.ONE_DEVICE: (a, a), Link.FROM_RXE: (b, a)}.get(link, (a, b))


def changes(link: Link, stack: str, host: Host) -> Iterator[tuple[str, str]]:
    """Each command to run on the host, with the one that undoes it."""
    if link in (Link.NO_OFFLOADS, Link.LOSSY, Link.BOTTLENECK):
        offloads = "ethtool -K wire tx-udp-segmentation {0} tx-gso-list {0} tso {0}".format
        yield offloads("off"), offloads("on")
    if link is Link.LOSSY:
        yield f"nft {shlex.quote(LOSS)}", "nft flush ruleset"
    if link is Link.BOTTLENECK:
        yield BOTTLENECK, "tc qdisc del dev wire ingress; ip link del narrow"
    if link is Link.VIRTIO and stack != "tcp":
        yield f"rdma link add {host.name} type {stack} netdev eth0", f"rdma link del {host.name}"


@contextlib.contextmanager
def prepared(link: Link, stack: str) -> Iterator[tuple[Host, Host]]:
    """Gives the client's host and the server's."""
    hosts = ends(link, stack)
    with contextlib.ExitStack() as undoing:
        for host in hosts:
            for change, undo in changes(link, stack, host):
                host.run(change)
                undoing.callback(host.run, undo)
        yield hosts
