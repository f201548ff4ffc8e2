# SPDX-License-Identifier: GPL-2.0
"""Plays the responder by hand, against an RC requester on our device at host a."""

import contextlib
import socket
from pathlib import Path

from pyverbs import enums
from scapy.contrib.roce import AETH, BTH, cnp

from .endpoint import FIRST_PSN, MTU, PATIENCE_SECONDS, Endpoint, counter, wait_for
from .peer import PEER_QPN, HandMadePeer

ACKNOWLEDGE, NO_CREDIT_LIMIT = 0x11, 0x1F
SO_RCVBUFFORCE = 33
NO_TIMEOUT = 0
LONG_MESSAGE = 1024 * MTU


def has_timer():
    return "ferrule" in Path("/proc/timer_list").read_text()


class Requester(HandMadePeer):
    def start_write(self, length, **settings):
        self.answers.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        sender = self.enterContext(contextlib.closing(Endpoint("a", self.family, length)))
        sender.connect("b", PEER_QPN, **settings)
        sender.post(enums.IBV_WR_RDMA_WRITE, length, sender)
        return sender

    def acknowledge(self, sender, packets):
        header = BTH(opcode=ACKNOWLEDGE, dqpn=sender.qp.qp_num, psn=FIRST_PSN + packets - 1)
        self.wire.send(self.frame(header / AETH(syndrome=NO_CREDIT_LIMIT)))

    def count_burst(self):
        packets = 0
        self.answers.settimeout(PATIENCE_SECONDS)
        with contextlib.suppress(TimeoutError):
            while self.answers.recv(1):
                packets += 1
                self.answers.settimeout(PATIENCE_SECONDS / 20)
        return packets

    def two_bursts(self, notice):
        """The packets that come before the first ACK, and after it."""
        sender = self.start_write(LONG_MESSAGE, timeout=NO_TIMEOUT)
        first = self.count_burst()
        if notice:
            handled = counter("a", "rp_cnp_handled")
            self.wire.send(self.frame(cnp(sender.qp.qp_num)))
            wait_for(lambda: counter("a", "rp_cnp_handled") > handled, "the CNP to be handled")
        self.acknowledge(sender, first)
        return first, self.count_burst()

    def test_an_ack_opens_the_window(self):
        first, second = self.two_bursts(notice=False)
        self.assertLess(first, second)

    def test_a_cnp_closes_the_window(self):
        first, second = self.two_bursts(notice=True)
        self.assertIn(second, range(1, first))

    def test_only_a_qp_that_waits_has_a_timer(self):
        sender = self.start_write(8)
        wait_for(has_timer, "a timer")
        self.acknowledge(sender, 1)
        sender.expect_success()
        wait_for(lambda: not has_timer(), "the timer to end")
