#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Takes the samples, in a guest: guest.py MODE REPEATS ROW...

A sample is the nanoseconds that one message takes. In the count mode, those are instructions.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from rows import MIB, ROWS, STACKS, Kind, Row

ADDRESS = {"a": "192.0.2.1", "b": "192.0.2.2"}
IPV4_GID_INDEX = 1
PORT = 18515
SECONDS_PER_PROGRAM = 120


class MeasurementError(Exception):
    pass


def on(host: str, *command: str) -> list[str]:
    return ["nsenter", f"--net=/run/netns/{host}", *command]


def is_listening(pid: int) -> bool:
    sockets = "".join(Path(f"/proc/{pid}/net/{name}").read_text() for name in ("tcp", "tcp6"))
    return re.search(f":{PORT:04X} 0+:0000 0A", sockets) is not None


def run_pair(server_command: list[str], client_command: list[str]) -> str:
    """Returns what the client prints."""
    discard = subprocess.DEVNULL
    with subprocess.Popen(server_command, stdout=discard, stderr=discard) as server:
        try:
            while server.poll() is None and not is_listening(server.pid):
                time.sleep(0.02)
            client = subprocess.run(
                client_command,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=SECONDS_PER_PROGRAM,
                check=True,
            )
        except subprocess.CalledProcessError as error:
            raise MeasurementError(f"{error}\n{error.stdout}") from error
        except (OSError, subprocess.SubprocessError) as error:
            raise MeasurementError(error) from error
        finally:
            server.kill()
    return client.stdout


def number_in(output: str, pattern: str) -> float:
    found = re.search(pattern, output, re.MULTILINE)
    if not found or float(found[1]) <= 0:
        raise MeasurementError(f"no result in:\n{output}")
    return float(found[1])


def perftest(row: Row, stack: str, mode: str) -> float:
    program, *options = row.command.split()
    options += ["-F", f"-x{IPV4_GID_INDEX}", f"-s{row.size}", f"-n{row.iterations[mode]}"]
    client = [program]
    # On one CPU, a program that polled would be counted along with the work it waits for.
    if mode == "count" and program == "ib_write_bw":
        # It has no event mode, so it may poll only when nothing else can run.
        client = ["chrt", "--idle", "0", program]
    elif mode == "count":
        options.append("-e")
    if row.kind is not Kind.LATENCY:
        options.append("--noPeak")
    server = "a" if row.one_device else "b"
    output = run_pair(
        on(f"{stack}_{server}", program, f"-d{stack}_{server}", *options),
        on(f"{stack}_a", *client, f"-d{stack}_a", *options, ADDRESS[server]),
    )
    if row.kind is Kind.LATENCY:
        typical_microseconds = number_in(output, rf"^ *{row.size}(?: +\S+){{3}}\s+([\d.]+)")
        return typical_microseconds * 1e3
    if row.kind is Kind.MESSAGE_RATE:
        millions_per_second = number_in(output, rf"^ *{row.size}(?: +\S+){{3}}\s+([\d.]+)")
        return 1e3 / millions_per_second
    mib_per_second = number_in(output, rf"^ *{row.size}(?: +\S+){{2}} +([\d.]+)")
    return row.size / (mib_per_second * MIB) * 1e9


def qperf(row: Row) -> float:
    test = "tcp_lat" if row.kind is Kind.LATENCY else "tcp_bw"
    common = ["qperf", "--listen_port", str(PORT)]
    options = ["--msg_size", str(row.size), "--time", "1", "--unify_units", "--precision", "5"]
    output = run_pair(on("tcp_b", *common), on("tcp_a", *common, ADDRESS["b"], *options, test))
    if row.kind is Kind.LATENCY:
        return number_in(output, r"latency += +([\d.]+) ns")
    return row.size / number_in(output, r"bw += +([\d.]+) bytes/sec") * 1e9


@contextlib.contextmanager
def packet_loss(stack: str, percent: int) -> Iterator[None]:
    """Drops single packets: netem would drop whole trains, which flatters their sender."""
    hosts = [f"{stack}_a", f"{stack}_b"] if percent else []
    rules = f"""table netdev loss {{
        chain ingress {{
            type filter hook ingress device wire priority 0
            ether type ip numgen random mod 100 < {percent} drop
        }}
    }}"""

    def set_offloads(host: str, state: str) -> None:
        features = ("tx-udp-segmentation", state, "tx-gso-list", state, "tso", state)
        ethtool = on(host, "ethtool", "-K", "wire", *features)
        subprocess.run(ethtool, stdout=subprocess.DEVNULL, check=True)

    for host in hosts:
        set_offloads(host, "off")
        subprocess.run(on(host, "nft", "-f", "-"), input=rules, text=True, check=True)
    try:
        yield
    finally:
        for host in hosts:
            subprocess.run(on(host, "nft", "flush", "ruleset"), check=True)
            set_offloads(host, "on")


def measure(row: Row, mode: str, repeats: int) -> dict[str, list[float]]:
    """Takes turns among the stacks, so that a slow spell on the host touches them all."""
    samples: dict[str, list[float]] = {s: [] for s in STACKS if s != "tcp" or row.beside_tcp}
    for _ in range(repeats):
        for stack, taken in samples.items():
            try:
                with packet_loss(stack, row.loss_percent):
                    taken.append(qperf(row) if stack == "tcp" else perftest(row, stack, mode))
            except MeasurementError as error:
                print(f"{row.name} failed on {stack}: {error}", file=sys.stderr)
    return samples


def main(mode: str, repeats: str, *names: str) -> None:
    subprocess.run([Path(__file__).with_name("network"), *STACKS], check=True)
    if mode == "count":
        # An automatic group would give a program at idle priority half of the CPU.
        Path("/proc/sys/kernel/sched_autogroup_enabled").write_text("0")
    results = {}
    for row in ROWS:
        if row.name in names:
            print(f"{mode}: {row.name}", flush=True)
            results[row.name] = measure(row, mode, int(repeats))
            Path(os.environ["FERRULE_RESULTS"], "samples.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
