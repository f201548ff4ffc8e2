# SPDX-License-Identifier: GPL-2.0
"""The client of two_guests/run. Its time-out is an hour, so no reset here comes from that."""

import os
import socket
import struct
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
    def dial(self, server, port):
        wait_until((SIGNALS / server).exists, server, BOOT_TIME)
        sock = self.enterContext(A.socket())
        sock.connect((B.address, port))
        return sock

    def assert_is_plain_tcp(self, sock):
        def has_given_up():
            self.assert_carries(sock, sock, 16 * KIB)
            return A.show()["connections"][0]["status"] == "peer-unreachable"

        wait_until(has_given_up, "the dial to fail")
        self.assert_carries(sock, sock, 100 * KIB)
        tcp_info = sock.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 136)
        acknowledged, received = struct.unpack_from("2Q", tcp_info, 120)
        # TCP counts its SYN.
        self.assertEqual((acknowledged - 1, received), (info(sock).tcp_sent,) * 2)
        sock.shutdown(socket.SHUT_WR)
        self.assertEqual(sock.recv(1), b"")

    def connect_to_echo(self, server):
        sock = self.dial(server, 7)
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
        self.assert_is_plain_tcp(self.dial("server-without-module", 8))
        (SIGNALS / "load-module").touch()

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
