# SPDX-License-Identifier: GPL-2.0
"""Captures traffic between our device (host a) and rxe (host b), and checks our ICRCs."""

import contextlib
import math
import socket
import unittest

from pyverbs import enums
from scapy.contrib.roce import BTH
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6  # noqa: F401 (lets Ether decode IPv6)
from scapy.layers.l2 import Ether

from .endpoint import MAC, MTU, Endpoint

SIZES = (1, 2, 3, 5, MTU - 1, MTU + 1, 3 * MTU, 9 * MTU + 2)
ETH_P_ALL = 3


class IcrcTest(unittest.TestCase):
    def setUp(self):
        self.capture = self.enterContext(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        self.capture.bind(("veth_b", ETH_P_ALL))
        self.capture.setblocking(False)

    def our_packets(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                frame = self.capture.recv(65536)
                if frame[6:12].hex(":") == MAC["a"] and BTH in (packet := Ether(frame)):
                    yield frame, packet

    def check_transfer(self, requester, responder, opcode, size):
        source, sink = requester, responder
        if opcode == enums.IBV_WR_RDMA_READ:
            source, sink = sink, source
        source.fill()
        if opcode == enums.IBV_WR_SEND:
            responder.post_receive()
        requester.post(opcode, size, responder)
        requester.expect_success()
        if opcode == enums.IBV_WR_SEND:
            self.assertEqual(responder.expect_success().byte_len, size)
        self.assertEqual(sink.memory()[:size], source.memory()[:size])

        packets = list(self.our_packets())
        self.assertGreaterEqual(len(packets), math.ceil(size / MTU) if source.host == "a" else 1)
        for frame, packet in packets:
            self.assertEqual(frame[-4:], packet[BTH].compute_icrc(None), packet.summary())
            self.assertEqual(packet[UDP].chksum, 0)
            self.assertEqual(len(packet[BTH]) % 4, 0)
        if source.host == "a":
            # On a slow machine a probe can follow the last packet.
            self.assertIn(-size % 4, [packet[BTH].padcount for _, packet in packets])

    def check_opcode(self, opcode):
        for family in (4, 6):
            ours, rxe = (
                self.enterContext(contextlib.closing(Endpoint(host, family))) for host in "ab"
            )
            ours.connect("b", rxe.qp.qp_num)
            rxe.connect("a", ours.qp.qp_num)
            for requester, responder in ((ours, rxe), (rxe, ours)):
                for size in SIZES:
                    with self.subTest(family=family, requester=requester.host, size=size):
                        self.check_transfer(requester, responder, opcode, size)

    def test_send(self):
        self.check_opcode(enums.IBV_WR_SEND)

    def test_write(self):
        self.check_opcode(enums.IBV_WR_RDMA_WRITE)

    def test_read(self):
        self.check_opcode(enums.IBV_WR_RDMA_READ)
