# SPDX-License-Identifier: GPL-2.0
"""Gives SMC an enterprise ID. RoCEv2 takes version 2 of SMC-R, whose peers must share one.

Debian lacks the tool that sets it, and importing pyroute2 is too slow on the debug kernel.
"""

import socket
import struct
import subprocess
import sys

NETLINK_GENERIC = 16
REQUEST_WITH_ACK = 5
SMC_NETLINK_ADD_UEID = 10
SMC_NLA_EID_TABLE_ENTRY = 1
EID = b"FERRULE".ljust(32) + b"\0"

listing = subprocess.check_output(["genl", "ctrl", "get", "name", "SMC_GEN_NETLINK"], text=True)
family = int(listing.split("ID:")[1].split()[0], 16)
body = struct.pack("BBxxHH36s", SMC_NETLINK_ADD_UEID, 1, 4 + len(EID), SMC_NLA_EID_TABLE_ENTRY, EID)
header = struct.pack("IHHII", 16 + len(body), family, REQUEST_WITH_ACK, 0, 0)
with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as netlink:
    netlink.send(header + body)
    (error,) = struct.unpack_from("i", netlink.recv(4096), len(header))
sys.exit(f"SMC refused the ID: error {-error}" if error else 0)
