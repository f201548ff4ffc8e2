# SPDX-License-Identifier: GPL-2.0
"""Prints packets.txt: whole IP packets, with the base header and the ICRC made by scapy."""

import struct

from scapy.contrib.roce import AETH, BTH, cnp
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.packet import Packet, Raw

QPN = 0x123456
PSN = 0xABCDEF
PLACE = struct.pack("!QI", 0x1122334455667788, 0x99AABBCC)
IMMEDIATE = bytes([1, 2, 3, 4])


def reth(length: int) -> bytes:
    return PLACE + struct.pack("!I", length)


def packet(opcode: int, headers: bytes = b"", data: bytes = b"", flags: int = 0) -> Packet:
    pad = -len(data) % 4
    base = BTH(opcode=opcode, dqpn=QPN, psn=PSN, padcount=pad, ackreq=flags, solicited=flags)
    return base / Raw(headers + data + bytes(pad))


def aeth(syndrome: int) -> bytes:
    return bytes(AETH(syndrome=syndrome, msn=5))


PACKETS = {
    "send_only": packet(0x04, data=b"hello", flags=1),
    "send_last_invalidate": packet(0x16, PLACE[8:], b"hi"),
    "write_first": packet(0x06, reth(1000), b"data"),
    "write_only_immediate": packet(0x0B, reth(3) + IMMEDIATE, b"abc"),
    "read": packet(0x0C, reth(1000)),
    "response_middle": packet(0x0E, data=b"data"),
    "response_last": packet(0x0F, aeth(0x1F), b"x"),
    "ack": packet(0x11, aeth(0x1F)),
    "rnr_nak": packet(0x11, aeth(0x2C)),
    "sequence_nak": packet(0x11, aeth(0x60)),
    "invalid_request_nak": packet(0x11, aeth(0x61)),
    "access_nak": packet(0x11, aeth(0x62)),
    "operation_nak": packet(0x11, aeth(0x63)),
    "atomic_ack": packet(0x12, aeth(0x1F) + struct.pack("!Q", 7)),
    "compare_swap": packet(0x13, PLACE + struct.pack("!QQ", 2, 1)),
    "fetch_add": packet(0x14, PLACE + struct.pack("!QQ", 9, 0)),
    "flush": packet(0x1C, struct.pack("!I", 0x12) + reth(1000)),
    "atomic_write": packet(0x1D, reth(8), b"12345678"),
    "uc_write_last": packet(0x28, data=b"data"),
    "datagram_immediate": packet(0x65, struct.pack("!II", 0x80010000, 1) + IMMEDIATE, b"mad"),
    "congestion": cnp(QPN),
}
NETWORKS = [
    IP(src="192.0.2.1", dst="192.0.2.2", tos=0x6A, ttl=64, id=0x1234, flags="DF"),
    IPv6(src="2001:db8::1", dst="2001:db8::2", tc=0x6A, hlim=64, fl=0x54321),
]

if __name__ == "__main__":
    for name, transport in PACKETS.items():
        for network in NETWORKS:
            print(name, bytes(network / UDP(sport=0xC123, dport=4791) / transport).hex())
