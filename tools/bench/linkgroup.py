#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Measures link groups beside TCP and MPTCP, in a guest: linkgroup.py MODE REPEATS [ROW]...

The hosts `a` and `b` are joined by two veths. A figure of link groups comes with the share of the
bytes that the links carried. In the count mode, a second is a thousand million instructions.
"""

import contextlib
import fcntl
import functools
import itertools
import json
import os
import re
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from guest import number_in
from rows import MIB

COUNTING = sys.argv[1:2] == ["count"]
SECONDS = 1 if COUNTING else 3
DEVICE_TYPE = os.environ.get("FERRULE_LINK_TYPE", "ferrule")
SUBNETS = ("192.0.2", "198.51.100")
SERVER = "192.0.2.2"
LAUNCHERS = {"link groups": "ferrule run", "tcp": "", "mptcp": "mptcpize run"}
RATE_LIMIT = "tbf rate 160mbit burst 128k limit 4m"
TCP_ULP, SIOCSIFFLAGS = 31, 0x8914
SOL_FERRULE, FERRULE_LG_INFO, MOVED = 0x4652, 1, 1

# A value, and the share of its bytes that went over RDMA if it is of link groups.
type Sample = tuple[float, float | None]
type Trial = Callable[[], Sample]


@contextlib.contextmanager
def inside(host: str) -> Iterator[None]:
    with Path("/proc/thread-self/ns/net").open() as home, Path("/run/netns", host).open() as there:
        os.setns(there)
        try:
            yield
        finally:
            os.setns(home)


def run(host: str, command: str) -> str:
    with inside(host):
        return subprocess.check_output(command, shell=True, text=True, timeout=120)


def show() -> dict[str, Any]:
    state: dict[str, Any] = json.loads(run("a", "ferrule show --json"))
    return state


def bytes_on_links() -> int:
    return sum(link["rdma-sent"] + link["rdma-received"] for link in show()["links"])


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the benchmark's set-up did not settle")
        time.sleep(0.05)


def add_device(host: str, path: int) -> None:
    run(host, f"rdma link add {host}{path} type {DEVICE_TYPE} netdev wire{path}")


def create_network() -> None:
    subprocess.run("modprobe ib_uverbs; ip netns add a; ip netns add b", shell=True, check=True)
    for path, subnet in enumerate(SUBNETS):
        run("a", f"ip link add wire{path} mtu 9000 type veth peer wire{path} mtu 9000 netns b")
        for number, host in enumerate("ab", 1):
            run(host, f"ip link set wire{path} addrgenmode none up")
            run(host, f"ip address add {subnet}.{number}/24 dev wire{path}")
            add_device(host, path)
            run(host, f"ferrule endpoint add {subnet}.{number} 2>/dev/null")
    run("b", f"ip mptcp endpoint add {SUBNETS[1]}.2 signal")
    run("a", "ip mptcp limits set subflows 2 add_addr_accepted 2")


@contextlib.contextmanager
def serving(port: int, command: str) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    with inside("b"), subprocess.Popen(command.split(), stdout=quiet, stderr=quiet) as server:
        try:
            wait_until(lambda: run("b", f"ss -Hlnt sport {port}"))
            yield
        finally:
            server.terminate()


@contextlib.contextmanager
def connections(count: int, *, opt_in: bool) -> Iterator[list[tuple[socket.socket, socket.socket]]]:
    def new() -> socket.socket:
        sock = stack.enter_context(socket.socket())
        if opt_in:
            sock.setsockopt(socket.SOL_TCP, TCP_ULP, b"ferrule")
        return sock

    with contextlib.ExitStack() as stack:
        with inside("b"):
            listener, pairs = new(), []
        with inside("a"):
            clients = [new() for _ in range(count)]
        listener.bind((SERVER, 0))
        listener.listen()
        for client in clients:
            client.connect(listener.getsockname())
            pairs.append((client, stack.enter_context(listener.accept()[0])))
        if opt_in:
            wait_until(lambda: all(info(sock)[0] == MOVED for pair in pairs for sock in pair))
        yield pairs


def info(sock: socket.socket) -> tuple[int, ...]:
    return struct.unpack("2I4Q", sock.getsockopt(SOL_FERRULE, FERRULE_LG_INFO, 40))


@contextlib.contextmanager
def network(*, paths: int, limited: bool) -> Iterator[None]:
    with connections(1, opt_in=True), contextlib.ExitStack() as stack:
        wait_until(lambda: len(show()["links"]) == 2)
        for path in range(2 * limited):
            run("a", f"tc qdisc add dev wire{path} root {RATE_LIMIT}")
            stack.callback(run, "a", f"tc qdisc del dev wire{path} root")
        if paths == 1:
            second = next(link["link"] for link in show()["links"] if link["device"] == "a1")
            run("a", f"ferrule link drain {second}; ip mptcp limits set subflows 0")
            stack.callback(
                run, "a", f"ferrule link resume {second}; ip mptcp limits set subflows 2"
            )
        yield


def stream(stack: str, *, paths: int = 1, limited: bool = False) -> Sample:
    launcher = LAUNCHERS[stack]
    with network(paths=paths, limited=limited), serving(5201, f"{launcher} iperf3 -s"):
        before = bytes_on_links()
        end = json.loads(run("a", f"{launcher} iperf3 -J -t{SECONDS} -c {SERVER}"))["end"][
            "sum_received"
        ]
        share = (bytes_on_links() - before) / end["bytes"]
    return end["bits_per_second"] / 8 / MIB, share if stack == "link groups" else None


def ib_send_bw() -> Sample:
    options = "-F -x1 -s1048576 -t8 --noPeak " + ("-e -n32" if COUNTING else "-n256")
    with serving(18515, f"ib_send_bw -db0 {options}"):
        output = run("a", f"ib_send_bw -da0 {options} {SERVER}")
    return number_in(output, r"^ *1048576(?: +\S+){2} +([\d.]+)"), None


def requests(stack: str, clients: int, *, keep_alive: bool) -> Sample:
    launcher = LAUNCHERS[stack]
    Path("/run/nginx.conf").write_text(f"""daemon off; pid /run/nginx.pid; events {{}}
        http {{ access_log off; keepalive_requests 1000000;
                server {{ listen 80; return 200 {"x" * 100}; }} }}""")
    header = "" if keep_alive else "-H 'Connection: close'"
    with network(paths=2, limited=False), serving(80, f"{launcher} nginx -c /run/nginx.conf"):
        before = bytes_on_links()
        output = run("a", f"{launcher} wrk -t1 -d{SECONDS} -c{clients} {header} http://{SERVER}/")
        on_rdma = bytes_on_links() - before
    # A request and its response, with their headers.
    total = number_in(output, r"(\d+) requests in") * 300
    rate = number_in(output, r"Requests/sec: +([\d.]+)")
    return rate, on_rdma / total if stack == "link groups" else None


def idle_memory(stack: str) -> Sample:
    def slab() -> int:
        time.sleep(2)
        found = re.findall(r"Slab: +(\d+)", Path("/proc/meminfo").read_text())
        return int(found[0]) * 1024

    count, before = 2000, slab()
    with connections(count, opt_in=stack == "link groups"):
        return (slab() - before) / (2 * count), None


@contextlib.contextmanager
def port_down() -> Iterator[None]:
    """By ioctl, since starting `ip` would itself hold the stream up."""
    with inside("a"), socket.socket() as sock:
        fcntl.ioctl(sock, SIOCSIFFLAGS, struct.pack("16sH22x", b"wire1", 0))
    yield
    run("a", "ip link set wire1 up")
    # rxe's QP1 does not survive that, at either end.
    for host in "ab" if DEVICE_TYPE == "rxe" else "":
        run(host, f"rdma link del {host}1")
        add_device(host, 1)


@contextlib.contextmanager
def silent_loss() -> Iterator[None]:
    chain = "type filter hook ingress device wire1 priority 0; policy drop;"
    run("b", f"nft 'table netdev hole {{ chain in {{ {chain} }}; }}'")
    yield
    run("b", "nft flush ruleset")


def stall(fault: Callable[[], contextlib.AbstractContextManager[None]]) -> Sample:
    """The longest wait of a reader, in milliseconds, when one of two busy links fails."""
    arrivals: list[float] = []
    stopping = threading.Event()

    def send(sock: socket.socket) -> None:
        while not stopping.is_set():
            sock.sendall(bytes(MIB))
        sock.shutdown(socket.SHUT_WR)

    def receive(sock: socket.socket) -> None:
        buffer = bytearray(MIB)
        while sock.recv_into(buffer):
            arrivals.append(time.monotonic())

    with network(paths=2, limited=True), connections(1, opt_in=True) as [(client, server)]:
        threads = [
            threading.Thread(target=send, args=[client]),
            threading.Thread(target=receive, args=[server]),
        ]
        for thread in threads:
            thread.start()
        time.sleep(0.5)
        first = len(arrivals) - 1
        with fault():
            time.sleep(1.5)
            times = [*arrivals[first:], time.monotonic()]
        stopping.set()
        for thread in threads:
            thread.join()
        *_, on_tcp, _, on_rdma = info(server)
    longest = max(later - earlier for earlier, later in itertools.pairwise(times))
    return longest * 1e3, on_rdma / (on_rdma + on_tcp)


def beside(stacks: list[str], trial: Callable[..., Sample], **options: object) -> dict[str, Trial]:
    return {stack: functools.partial(trial, stack, **options) for stack in stacks}


ALL, TWO = list(LAUNCHERS), ["link groups", "tcp"]
ROWS: dict[str, tuple[str, dict[str, Trial]]] = {
    "stream": ("MiB/s", beside(ALL, stream) | {"ib_send_bw": ib_send_bw}),
    "one-slow-link": ("MiB/s", beside(ALL, stream, limited=True)),
    "two-slow-links": ("MiB/s", beside(ALL, stream, paths=2, limited=True)),
    "requests": ("per second", beside(ALL, requests, clients=4, keep_alive=True)),
    "connections-4": ("per second", beside(ALL, requests, clients=4, keep_alive=False)),
    "connections-200": ("per second", beside(ALL, requests, clients=200, keep_alive=False)),
    "stall-port-down": ("ms", {"link groups": lambda: stall(port_down)}),
    "stall-silent-loss": ("ms", {"link groups": lambda: stall(silent_loss)}),
    "idle-memory": ("bytes each", beside(TWO, idle_memory)),
}
# These end before they are worth moving, or carry nothing.
STAY_ON_TCP = ("connections-4", "connections-200", "idle-memory")


def summarize(name: str, stack: str, samples: list[Sample]) -> str:
    text = f"{stack} {statistics.median(value for value, _ in samples):,.1f}"
    if shares := [share for _, share in samples if share is not None]:
        if min(shares) < 0.5 and name not in STAY_ON_TCP:
            sys.exit(f"{name}: only {min(shares):.0%} of the bytes went over RDMA")
        text += f" ({min(*shares, 1):.0%} on RDMA)"
    return text


def main(mode: str, repeats: str, *names: str) -> None:
    create_network()
    results = {}
    print(f"\nLink groups over {DEVICE_TYPE}, {mode} mode")
    for name in names or ROWS:
        unit, trials = ROWS[name]
        samples: dict[str, list[Sample]] = {stack: [] for stack in trials}
        for _ in range(1 if COUNTING or name == "idle-memory" else int(repeats)):
            for stack, trial in trials.items():
                samples[stack].append(trial())
        figures = "; ".join(summarize(name, stack, taken) for stack, taken in samples.items())
        print(f"{name:<19}{unit:<12}{figures}", flush=True)
        results[name] = {"unit": unit, "samples": samples}
    Path(os.environ["FERRULE_RESULTS"], "linkgroup.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
