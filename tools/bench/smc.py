#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Measures link groups beside SMC-R over rxe: smc.py MODE REPEATS [ROW]...

It needs the guest of `tools/vm/run --plain`. SMC-R has the hosts `c` and `d`, since a namespace
can hold only one RoCE stack. Each stack carries its data on one link.
"""

import functools
import subprocess
import sys
from pathlib import Path

import linkgroup
from linkgroup import OURS, Rows, Sample, Trial, Work, iperf3, requests, run

PRELOAD = "/run/smc_preload.so"
# As much as a link group's connection queues. SMC's default is 64 KiB.
BUFFER_SIZE = 512 * 1024
SET_ENTERPRISE_ID = (
    Path(__file__).parents[1] / "testing/selftests/ferrule/scripts/smc_enterprise_id.py"
)


def create_network() -> None:
    source = Path(__file__).with_name("smc_preload.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", PRELOAD, source], check=True)
    subprocess.run(["modprobe", "smc"], check=True)
    linkgroup.join_hosts("cd", "rxe")
    for host in "cd":
        run(host, f"sysctl -q net.smc.wmem={BUFFER_SIZE} net.smc.rmem={BUFFER_SIZE}")
    subprocess.run([sys.executable, SET_ENTERPRISE_ID], check=True)


def bytes_on_rxe() -> int:
    counters = Path("/sys/class/infiniband").glob("[cd]?/ports/1/hw_counters/rcvd_bytes")
    return sum(int(counter.read_text()) for counter in counters)


def over_smc(work: Work) -> Sample:
    before = bytes_on_rxe()
    rate, total = work("cd", f"env LD_PRELOAD={PRELOAD}")
    return rate, (bytes_on_rxe() - before) / total


def beside(work: Work) -> dict[str, Trial]:
    return {
        OURS: functools.partial(linkgroup.measure, OURS, work),
        "smc-r": functools.partial(over_smc, work),
        "tcp": functools.partial(linkgroup.measure, "tcp", work),
    }


ROWS: Rows = {
    "stream": ("MiB/s", beside(iperf3)),
    "requests-1": ("per second", beside(requests(1, keep_alive=True))),
    "requests-4": ("per second", beside(requests(4, keep_alive=True))),
    "requests-32": ("per second", beside(requests(32, keep_alive=True))),
}

if __name__ == "__main__":
    create_network()
    linkgroup.main(ROWS, *sys.argv[1:])
