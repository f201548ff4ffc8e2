# SPDX-License-Identifier: GPL-2.0
"""Sends a checked stream over SMC from host a to host b.

usage: smc_stream.py ADDRESS [COMMAND...]

COMMAND runs in mid-stream, and must break the connection.
"""

import contextlib
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from pyroute2.netlink import NLM_F_ACK, NLM_F_REQUEST, genlmsg
from pyroute2.netlink.generic import GenericNetlinkSocket

IPPROTO_SMC = 256
SMC_NETLINK_ADD_UEID = 10
SMC_NETLINK_FLUSH_UEID = 12
BLOCK = os.urandom(65521)
BLOCKS = 16


class EidMessage(genlmsg):
    nla_map = (("UNSPEC", "none"), ("ENTRY", "asciiz"))


def set_enterprise_id():
    """RoCEv2 takes version 2 of SMC-R, whose peers must share such an ID."""
    with GenericNetlinkSocket() as netlink:
        netlink.bind("SMC_GEN_NETLINK", EidMessage)
        for command in (SMC_NETLINK_FLUSH_UEID, SMC_NETLINK_ADD_UEID):
            message = EidMessage()
            message.update(cmd=command, version=1, attrs=[("ENTRY", "FERRULE".ljust(32))])
            netlink.nlm_request(message, netlink.prid, NLM_F_REQUEST | NLM_F_ACK)


def socket_on(host):
    with open(f"/run/netns/{host}") as namespace:
        os.setns(namespace)
    return socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_SMC)


def send(sender, endless):
    with sender:
        for _ in range(sys.maxsize if endless else BLOCKS):
            sender.sendall(BLOCK)


address, *command = sys.argv[1:]
set_enterprise_id()
listener, sender = socket_on("b"), socket_on("a")
listener.bind((address, 0))
listener.listen()
sender.connect(listener.getsockname())
stream = listener.accept()[0].makefile("rb")
pool = ThreadPoolExecutor()
sending = pool.submit(send, sender, endless=bool(command))
for _ in range(BLOCKS):
    assert stream.read(len(BLOCK)) == BLOCK
if command:
    removal = pool.submit(subprocess.run, command, check=True)
    with contextlib.suppress(ConnectionError):
        while block := stream.read(len(BLOCK)):
            assert BLOCK.startswith(block)
    removal.result()
    assert isinstance(sending.exception(), ConnectionError), sending.exception()
else:
    assert stream.read() == b""
    sending.result()
