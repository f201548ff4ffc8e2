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
from pathlib import Path

IPPROTO_SMC = 256
BLOCK = os.urandom(65521)
BLOCKS = 16


def socket_on(host):
    with Path("/run/netns", host).open() as namespace:
        os.setns(namespace)
    return socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_SMC)


def send(sender, endless):
    with sender:
        for _ in range(sys.maxsize if endless else BLOCKS):
            sender.sendall(BLOCK)


address, *command = sys.argv[1:]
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
    with contextlib.suppress(OSError):
        while block := stream.read(len(BLOCK)):
            assert BLOCK.startswith(block)
    removal.result()
    assert isinstance(sending.exception(), OSError), sending.exception()
else:
    assert stream.read() == b""
    sending.result()
