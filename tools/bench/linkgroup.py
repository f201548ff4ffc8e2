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
OURS = "link groups"
LAUNCHERS = {OURS: "ferrule run", "tcp": "", "mptcp": "mptcpize run"}
RATE_LIMIT = "tbf rate 160mbit burst 128k limit 4m"
IDLE_CONNECTIONS = 10_000
# A request of wrk and its response, with their headers.
EXCHANGE_LEN = 300
TCP_ULP, SIOCSIFFLAGS = 31, 0x8914
SOL_FERRULE, FERRULE_LG_INFO, MOVED = 0x4652, 1, 1

# A value, and the share of its bytes that went over RDMA if it is of link groups.
type Sample = tuple[float, float | None]
type Trial = Callable[[], Sample]
type Rows = dict[str, tuple[str, dict[str, Trial]]]
# A rate, and the bytes that the program moved.
type Outcome = tuple[float, float]
# Runs a client and a server on two hosts, under a launcher.
type Work = Callable[[str, str], Outcome]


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


def add_device(host: str, path: int, kind: str = DEVICE_TYPE) -> None:
    run(host, f"rdma link add {host}{path} type {kind} netdev wire{path}")


def join_hosts(hosts: str, kind: str) -> None:
    """`hosts` has a letter for the client and one for the server."""
    client, server = hosts[0], hosts[1]
    subprocess.run(["modprobe", "ib_uverbs"], check=True)
    for host in hosts:
        subprocess.run(["ip", "netns", "add", host], check=True)
    for path, subnet in enumerate(SUBNETS):
        end = f"wire{path} mtu 9000"
        run(client, f"ip link add {end} type veth peer {end} netns {server}")
        for number, host in enumerate(hosts, 1):
            run(host, f"ip link set wire{path} addrgenmode none up")
            run(host, f"ip address add {subnet}.{number}/24 dev wire{path}")
            add_device(host, path, kind)


def create_network() -> None:
    join_hosts("ab", DEVICE_TYPE)
    for subnet, (number, host) in itertools.product(SUBNETS, enumerate("ab", 1)):
        run(host, f"ferrule endpoint add {subnet}.{number} 2>/dev/null")


@contextlib.contextmanager
def serving(host: str, port: int, command: str) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    with inside(host), subprocess.Popen(command.split(), stdout=quiet, stderr=quiet) as server:
        try:
            wait_until(lambda: run(host, f"ss -Hlnt sport {port}"))
            yield
        finally:
            server.terminate()


@contextlib.contextmanager
def connections(count: int, *, opt_in: bool) -> Iterator[list[tuple[socket.socket, socket.socket]]]:
    def new() -> socket.socket:
        sock = stack.enter_context(socket.socket())
        # Sockets left in TIME-WAIT would be freed during a later measurement of memory.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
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
        for sock in itertools.chain(*pairs) if opt_in else ():
            wait_until(functools.partial(has_moved, sock))
        yield pairs


def info(sock: socket.socket) -> tuple[int, ...]:
    return struct.unpack("2I4Q", sock.getsockopt(SOL_FERRULE, FERRULE_LG_INFO, 40))


def has_moved(sock: socket.socket) -> bool:
    return info(sock)[0] == MOVED


def share_received(*socks: socket.socket) -> float:
    counts = [info(sock) for sock in socks]
    on_tcp, on_rdma = (sum(count[field] for count in counts) for field in (3, 5))
    return on_rdma / (on_rdma + on_tcp)


@contextlib.contextmanager
def network(stack: str, *, paths: int, limited: bool) -> Iterator[None]:
    def change(host: str, command: str, undo: str) -> None:
        run(host, command)
        changes.callback(run, host, undo)

    with contextlib.ExitStack() as changes:
        if stack == OURS:
            changes.enter_context(connections(1, opt_in=True))
            wait_until(lambda: len(show()["links"]) == 2)
        if (stack, paths) == (OURS, 1):
            second = next(link["link"] for link in show()["links"] if link["device"] == "a1")
            change("a", f"ferrule link drain {second}", f"ferrule link resume {second}")
        if (stack, paths) == ("mptcp", 2):
            run("a", "ip mptcp limits set subflows 2 add_addr_accepted 2")
            change("b", f"ip mptcp endpoint add {SUBNETS[1]}.2 signal", "ip mptcp endpoint flush")
        for path in range(2 * limited):
            qdisc = f"dev wire{path} root"
            change("a", f"tc qdisc add {qdisc} {RATE_LIMIT}", f"tc qdisc del {qdisc}")
        yield


def iperf3(hosts: str, launcher: str) -> Outcome:
    with serving(hosts[1], 5201, f"{launcher} iperf3 -s"):
        output = run(hosts[0], f"{launcher} iperf3 -J -t{SECONDS} -c {SERVER}")
    end = json.loads(output)["end"]["sum_received"]
    return end["bits_per_second"] / 8 / MIB, end["bytes"]


def wrk(hosts: str, launcher: str, *, clients: int, keep_alive: bool) -> Outcome:
    Path("/run/nginx.conf").write_text(f"""daemon off; pid /run/nginx.pid; events {{}}
        http {{ access_log off; keepalive_requests 1000000;
                server {{ listen 80; return 200 {"x" * 100}; }} }}""")
    options = f"-t1 -d{SECONDS} -c{clients} " + ("" if keep_alive else "-H 'Connection: close'")
    with serving(hosts[1], 80, f"{launcher} nginx -c /run/nginx.conf"):
        output = run(hosts[0], f"{launcher} wrk {options} http://{SERVER}/")
    total = number_in(output, r"(\d+) requests in") * EXCHANGE_LEN
    return number_in(output, r"Requests/sec: +([\d.]+)"), total


def measure(stack: str, work: Work, *, paths: int = 1, limited: bool = False) -> Sample:
    with network(stack, paths=paths, limited=limited):
        before = bytes_on_links()
        rate, total = work("ab", LAUNCHERS[stack])
        return rate, (bytes_on_links() - before) / total if stack == OURS else None


def ib_send_bw() -> Sample:
    options = "-F -x1 -s1048576 -t8 --noPeak " + ("-e -n32" if COUNTING else "-n256")
    with serving("b", 18515, f"ib_send_bw -db0 {options}"):
        output = run("a", f"ib_send_bw -da0 {options} {SERVER}")
    return number_in(output, r"^ *1048576(?: +\S+){2} +([\d.]+)"), None


def idle_memory(stack: str) -> Sample:
    """The kernel's bytes for both ends of a connection that has carried a message each way."""

    def slab() -> float:
        time.sleep(2)
        return number_in(Path("/proc/meminfo").read_text(), r"Slab: +(\d+)") * 1024

    with network(stack, paths=2, limited=False):
        before = slab()
        with connections(IDLE_CONNECTIONS, opt_in=stack == OURS) as pairs:
            for client, server in pairs:
                client.sendall(bytes(100))
                server.sendall(server.recv(100, socket.MSG_WAITALL))
                client.recv(100, socket.MSG_WAITALL)
            each = (slab() - before) / IDLE_CONNECTIONS
            return each, share_received(*itertools.chain(*pairs)) if stack == OURS else None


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
        block = bytes(MIB)
        while not stopping.is_set():
            sock.sendall(block)
        sock.shutdown(socket.SHUT_WR)

    def receive(sock: socket.socket) -> None:
        buffer = bytearray(MIB)
        while sock.recv_into(buffer):
            arrivals.append(time.monotonic())

    with network(OURS, paths=2, limited=True), connections(1, opt_in=True) as [(client, server)]:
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
        share = share_received(server)
    longest = max(later - earlier for earlier, later in itertools.pairwise(times))
    return longest * 1e3, share


def beside(work: Work, *, paths: int, limited: bool = False) -> dict[str, Trial]:
    trial = functools.partial(measure, work=work, paths=paths, limited=limited)
    return {stack: functools.partial(trial, stack) for stack in LAUNCHERS}


def requests(clients: int, *, keep_alive: bool) -> Work:
    return functools.partial(wrk, clients=clients, keep_alive=keep_alive)


ROWS: Rows = {
    "stream": ("MiB/s", beside(iperf3, paths=1) | {"ib_send_bw": ib_send_bw}),
    "one-slow-link": ("MiB/s", beside(iperf3, paths=1, limited=True)),
    "two-slow-links": ("MiB/s", beside(iperf3, paths=2, limited=True)),
    "requests": ("per second", beside(requests(4, keep_alive=True), paths=2)),
    "connections-4": ("per second", beside(requests(4, keep_alive=False), paths=2)),
    "connections-200": ("per second", beside(requests(200, keep_alive=False), paths=2)),
    "stall-no-fault": ("ms", {OURS: lambda: stall(contextlib.nullcontext)}),
    "stall-port-down": ("ms", {OURS: lambda: stall(port_down)}),
    "stall-silent-loss": ("ms", {OURS: lambda: stall(silent_loss)}),
    "idle-memory": ("bytes each", {s: functools.partial(idle_memory, s) for s in (OURS, "tcp")}),
}
# These end before they are worth moving.
STAY_ON_TCP = ("connections-4", "connections-200")


def summarize(name: str, stack: str, samples: list[Sample]) -> str:
    text = f"{stack} {statistics.median(value for value, _ in samples):,.1f}"
    if shares := [share for _, share in samples if share is not None]:
        if min(shares) < 0.5 and name not in STAY_ON_TCP:
            sys.exit(f"{name}: only {min(shares):.0%} of the bytes went over RDMA")
        text += f" ({min(*shares, 1):.0%} on RDMA)"
    return text


def main(rows: Rows, mode: str, repeats: str, *names: str) -> None:
    create_network()
    results = {}
    print(f"\nLink groups over {DEVICE_TYPE}, {mode} mode")
    for name in names or rows:
        unit, trials = rows[name]
        samples: dict[str, list[Sample]] = {stack: [] for stack in trials}
        for _ in range(1 if COUNTING or name == "idle-memory" else int(repeats)):
            for stack, trial in trials.items():
                samples[stack].append(trial())
        figures = "; ".join(summarize(name, stack, taken) for stack, taken in samples.items())
        print(f"{name:<19}{unit:<12}{figures}", flush=True)
        results[name] = {"unit": unit, "samples": samples}
    Path(os.environ["FERRULE_RESULTS"], "linkgroup.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(ROWS, *sys.argv[1:])
