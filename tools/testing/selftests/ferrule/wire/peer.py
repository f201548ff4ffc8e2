# SPDX-License-Identifier: GPL-2.0
"""The sockets with which a test plays host b by hand."""

import socket
import unittest

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from .endpoint import ADDRESS, MAC, PATIENCE_SECONDS, ROCE_PORT

PEER_QPN = 0x77


class HandMadePeer(unittest.TestCase):
    family = 4

    def setUp(self):
        self.wire = self.enterContext(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        self.wire.bind(("veth_b", 0))
        domain = socket.AF_INET if self.family == 4 else socket.AF_INET6
        self.answers = self.enterContext(socket.socket(domain, socket.SOCK_DGRAM))
        # RoCE leaves the UDP checksum zero, which IPv6 accepts only on request.
        udp_no_check6_rx = 102
        self.answers.setsockopt(socket.IPPROTO_UDP, udp_no_check6_rx, 1)
        self.answers.bind((ADDRESS["b", self.family], ROCE_PORT))
        self.answers.settimeout(PATIENCE_SECONDS)

    def frame(self, payload, source=None):
        addresses = {"src": source or ADDRESS["b", self.family], "dst": ADDRESS["a", self.family]}
        network = IP(flags="DF", **addresses) if self.family == 4 else IPv6(**addresses)
        udp = UDP(sport=0xC000, dport=ROCE_PORT, chksum=0)
        return bytes(Ether(src=MAC["b"], dst=MAC["a"]) / network / udp / payload)
