#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Takes the samples, in a guest: guest.py MODE REPEATS ROW...

It prints each as a line of JSON. Times are in nanoseconds: in the count mode, instructions.
"""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import links
from links import Guest, Host
from rows import MIB, ROWS, SMALL, STACKS, Link, Row, Tool, Trial

BENCH = Path(__file__).parent
IPV4_GID_INDEX, IPV6_GID_INDEX = 1, 2
PORT = 18515
LISTENING = f":{PORT:04X} 0+:0000 0A"
SECONDS_PER_PROGRAM = 180
LOAD_SECONDS = {"count": 0.03, "wall": 0.25}
FIO_MILLISECONDS = {"count": 100, "wall": 1000}
# With so many times rxe's messages, a wall-time sample of Ferrule lasts about as long.
LONGER = 3

type Figures = dict[str, float]


class MeasurementError(Exception):
    pass


def output_of(command: list[str]) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, timeout=SECONDS_PER_PROGRAM, check=True
        ).stdout
    except subprocess.CalledProcessError as error:
        raise MeasurementError(f"{error}\n{error.stdout}{error.stderr}") from error
    except (OSError, subprocess.SubprocessError) as error:
        raise MeasurementError(error) from error


def is_listening(pid: int) -> bool:
    sockets = "".join(Path(f"/proc/{pid}/net/{name}").read_text() for name in ("tcp", "tcp6"))
    return re.search(LISTENING, sockets) is not None


@contextlib.contextmanager
def serving(host: Host, *command: str) -> Iterator[None]:
    if isinstance(host, Guest):
        host.run(f"""{shlex.join(command)} >/dev/null 2>&1 &
            echo $! >/run/server.pid
            until grep -qE '{LISTENING}' /proc/net/tcp /proc/net/tcp6; do kill -0 $!; done""")
        try:
            yield
        finally:
            host.run("kill $(cat /run/server.pid) 2>&1 || true")
        return
    discard = subprocess.DEVNULL
    with subprocess.Popen(host.command(*command), stdout=discard, stderr=discard) as server:
        try:
            while server.poll() is None and not is_listening(server.pid):
                time.sleep(0.02)
            yield
        finally:
            server.kill()


def number_in(output: str, pattern: str) -> float:
    found = re.search(pattern, output, re.MULTILINE)
    if not found or float(found[1]) <= 0:
        raise MeasurementError(f"no result in:\n{output}")
    return float(found[1])


def is_latency(trial: Trial) -> bool:
    return trial.options.endswith("_lat")


def perftest(trial: Trial, stack: str, mode: str, client: Host, server: Host) -> Figures:
    program, *options = trial.options.split()
    messages = trial.messages * (LONGER if (stack, mode) == ("ferrule", "wall") else 1)
    options += ["-F", f"-x{IPV4_GID_INDEX}", f"-s{trial.size}", f"-n{messages}"]
    launcher = []
    # On one CPU, a program that polled would be counted along with the work it waits for.
    # Two guests have no host CPU to spare for it either.
    if mode == "count" or trial.link is Link.VIRTIO:
        if program == "ib_write_bw":
            # It has no event mode, so it may poll only when nothing else can run.
            launcher = ["chrt", "--idle", "0"]
        else:
            options.append("-e")
    if not is_latency(trial):
        options.append("--noPeak")
    with serving(server, program, f"-d{server.name}", *options):
        command = client.command(*launcher, program, f"-d{client.name}", *options, server.address)
        output = output_of(command)

    def column(number: int) -> float:
        return number_in(output, rf"^ *{trial.size}(?:\s+\S+){{{number - 1}}}\s+([\d.]+)")

    if is_latency(trial):
        return {"time": column(4) * 1e3, "p99": column(7) * 1e3}
    if trial.size == SMALL:
        return {"time": 1e3 / column(4)}
    return {"time": trial.size / (column(3) * MIB) * 1e9}


def qperf(trial: Trial, client: Host, server: Host) -> Figures:
    test = "tcp_lat" if is_latency(trial) else "tcp_bw"
    common = ["qperf", "--listen_port", str(PORT)]
    options = ["--msg_size", str(trial.size), "--time", "1", "--unify_units", "--precision", "5"]
    with serving(server, *common):
        output = output_of(client.command(*common, server.address, *options, test))
    if is_latency(trial):
        return {"time": number_in(output, r"latency += +([\d.]+) ns")}
    return {"time": trial.size / number_in(output, r"bw += +([\d.]+) bytes/sec") * 1e9}


def load(trial: Trial, mode: str, client: Host, server: Host) -> Figures:
    options = [
        *trial.options.split(),
        f"--size={trial.size}",
        f"--seconds={LOAD_SECONDS[mode] * trial.length}",
        f"--gid-index={IPV6_GID_INDEX if trial.link is Link.IPV6 else IPV4_GID_INDEX}",
    ]
    output = output_of(
        client.command(os.environ["FERRULE_LOAD"], *options, client.name, server.name)
    )
    figures = {name: float(value) for name, value in map(str.split, output.splitlines())}
    if "few" in figures:
        figures["growth"] = figures["time"] / figures["few"]
    return figures


def fio(trials: list[Trial], stack: str, mode: str) -> list[Figures]:
    command = [str(BENCH / "nvme"), stack, f"--runtime={FIO_MILLISECONDS[mode]}ms"]
    for trial in trials:
        command += ["--name=job", f"--bs={trial.size}", *trial.options.split()]
    jobs = json.loads(output_of(command))["jobs"]
    return [{"time": 1e9 / (job["read"]["iops"] + job["write"]["iops"])} for job in jobs]


def run(rows: list[Row], stack: str, mode: str) -> list[Figures]:
    """The figures of each row of a batch."""
    trial = rows[0].trial
    if trial.tool is Tool.FIO:
        return fio([row.trial for row in rows], stack, mode)
    with links.prepared(trial.link, stack) as hosts:
        if stack == "tcp":
            return [qperf(trial, *hosts)] * len(rows)
        if trial.tool is Tool.PERFTEST:
            return [perftest(trial, stack, mode, *hosts)] * len(rows)
        return [load(trial, mode, *hosts)] * len(rows)


def batches(rows: list[Row]) -> list[list[Row]]:
    """Rows that one run serves. All of fio's share a connection, which is slow to make."""
    found: dict[Trial | Tool, list[Row]] = {}
    for row in rows:
        found.setdefault(Tool.FIO if row.trial.tool is Tool.FIO else row.trial, []).append(row)
    return list(found.values())


def sample(batch: list[Row], stack: str, mode: str) -> None:
    if not (rows := [row for row in batch if stack in row.stacks(mode)]):
        return
    try:
        for row, figures in zip(rows, run(rows, stack, mode), strict=True):
            print(json.dumps([row.name, stack, figures[row.figure]]), flush=True)
    except MeasurementError as error:
        print(f"{rows[0].name} failed on {stack}: {error}", flush=True)


def main(mode: str, repeats: str, *names: str) -> None:
    rows = [ROWS[name] for name in names]
    if rows[0].trial.link is Link.VIRTIO:
        links.attach_cards()
    else:
        subprocess.run([BENCH / "network", *STACKS, "mixed"], check=True)
    # An automatic group would give a program at idle priority half of the CPU.
    Path("/proc/sys/kernel/sched_autogroup_enabled").write_text("0" if mode == "count" else "1")
    for batch in batches(rows):
        # The stacks take turns, so that a slow spell on the host touches them all.
        for _ in range(int(repeats)):
            for stack in STACKS:
                sample(batch, stack, mode)


if __name__ == "__main__":
    main(*sys.argv[1:])
