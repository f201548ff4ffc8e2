# SPDX-License-Identifier: GPL-2.0
"""The client of two_guests/run. Its time-out is an hour, so no reset here comes from that."""

import os
from pathlib import Path

from linkgroup.hosts import (
    KIB,
    PATIENCE,
    A,
    B,
    Case,
    in_background,
    info,
    load,
    set_timeouts,
    wait_until,
)

SIGNALS = Path(os.environ["FERRULE_RESULTS"])
BOOT_TIME = 200
A.netdevs, A.devices = ["eth0", "eth1"], ["rdma0", "rdma1"]


class Client(Case):
    def connect_to_echo(self, server):
        wait_until((SIGNALS / server).exists, server, BOOT_TIME)
        sock = self.enterContext(A.socket())
        sock.connect((B.address, 7))
        wait_until(
            lambda: self.assert_carries(sock, sock, 4 * KIB) or info(sock).rdma_received, "the move"
        )
        A.wait_for_links(2)
        return sock

    def assert_is_reset_after(self, sock, signal):
        set_timeouts(sock, BOOT_TIME + PATIENCE)
        (SIGNALS / signal).touch()
        self.assertRaises(ConnectionResetError, sock.recv, 1)

    def test_the_server_goes_away_in_every_way(self):
        sock = self.connect_to_echo("server-until-reset")
        transfer = in_background(self.assert_carries_on_rdma, sock, sock, load(4096, 1024) * KIB)
        A.run("rdma link del rdma0")
        transfer.result(PATIENCE)
        self.assert_carries_on_rdma(sock, sock, 100 * KIB)
        A.add_device(0)
        A.wait_for_links(2)
        self.assert_is_reset_after(sock, "reset")

        sock = self.connect_to_echo("server-until-power-off")
        self.assert_carries_on_rdma(sock, sock, 100 * KIB)
        self.assert_is_reset_after(sock, "power-off")
