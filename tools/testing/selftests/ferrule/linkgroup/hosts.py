# SPDX-License-Identifier: GPL-2.0
"""The hosts of lib/linkgroup.sh, both driven from one process."""

import contextlib
import fcntl
import json
import os
import random
import socket
import struct
import subprocess
import threading
import time
import unittest
from collections import namedtuple
from concurrent.futures import Future
from pathlib import Path

SLOWNESS = int(os.environ.get("FERRULE_SLOWNESS", "1"))
DEVICE_TYPE = os.environ["FERRULE_DEVICE_TYPE"]
PATIENCE = 30 * SLOWNESS
KIB, MIB = 1 << 10, 1 << 20

TCP_ULP = 31
SOL_FERRULE, FERRULE_LG_INFO = 0x4652, 1
MOVED, RESET = 1, 3
Info = namedtuple("Info", "status group tcp_sent tcp_received rdma_sent rdma_received")

NOISE = random.Random(os.environ.get("FERRULE_SEED", "1")).randbytes(256 * KIB + 1)


def load(full, light):
    return full if SLOWNESS == 1 else light


def pattern(offset, length):
    """Part of an endless stream whose period shares no factor with any buffer's size."""
    start = offset % len(NOISE)
    part = NOISE[start : start + length]
    whole, rest = divmod(length - len(part), len(NOISE))
    return part + NOISE * whole + NOISE[:rest]


def wait_until(condition, what="a condition", seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02 * SLOWNESS)
    return outcome


def in_background(function, *arguments):
    """Its thread does not keep a failed test from ending."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Host:
    def __init__(self, name, number):
        self.name = name
        self.address = f"192.0.2.{number}"
        self.address6 = f"2001:db8::{number}"
        self.second_address = f"198.51.100.{number}"
        self.netdevs = [f"veth_{name}", f"veth2_{name}"]
        self.devices = [f"rdma_{name}", f"rdma2_{name}"]

    @contextlib.contextmanager
    def entered(self):
        with (
            Path("/proc/thread-self/ns/net").open() as home,
            Path("/run/netns", self.name).open() as there,
        ):
            os.setns(there)
            try:
                yield
            finally:
                os.setns(home)

    def start(self, *command, **options):
        with self.entered():
            return subprocess.Popen(command, text=True, stdout=subprocess.PIPE, **options)

    def attempt(self, *command, **options):
        with self.entered():
            return subprocess.run(command, text=True, capture_output=True, check=False, **options)

    def run(self, command, **options):
        done = self.attempt(*command.split(), **options)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    def show(self):
        return json.loads(self.run("ferrule show --json"))

    def wait_for_links(self, count):
        def links():
            links = [link for link in self.show()["links"] if link["state"] == "up"]
            return [links] if len(links) == count else None

        return wait_until(links, f"{count} links on {self.name}")[0]

    def add_device(self, path):
        self.run(
            f"rdma link add {self.devices[path]} type {DEVICE_TYPE} netdev {self.netdevs[path]}"
        )

    def take_down(self, path):
        self.run(f"ip link set {self.netdevs[path]} down")

    def bring_up(self, path):
        self.run(f"ip link set {self.netdevs[path]} up")
        # rxe leaves QP1 in the error state once its netdev has gone down, or has dropped a packet.
        for host in (A, B) if DEVICE_TYPE == "rxe" else ():
            host.run(f"rdma link del {host.devices[path]}")
            host.add_device(path)

    def socket(self, family=socket.AF_INET, opt_in=True):
        with self.entered():
            sock = socket.socket(family)
        if opt_in:
            sock.setsockopt(socket.SOL_TCP, TCP_ULP, b"ferrule")
        # Unlike settimeout(), this leaves the socket blocking.
        set_timeouts(sock, PATIENCE)
        return sock


A, B = Host("a", 1), Host("b", 2)


def set_timeouts(sock, seconds):
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        value = struct.pack("ll", int(seconds), int(seconds % 1 * 1e6))
        sock.setsockopt(socket.SOL_SOCKET, option, value)


def info(sock):
    return Info(*struct.unpack("2I4Q", sock.getsockopt(SOL_FERRULE, FERRULE_LG_INFO, 40)))


def queued(sock, request):
    return struct.unpack("i", fcntl.ioctl(sock, request, bytes(4)))[0]


def receive(sock, length):
    data = bytearray()
    while len(data) < length and (more := sock.recv(length - len(data))):
        data += more
    return bytes(data)


def fill(sock):
    """Writes the pattern until the socket stays full, and returns the length."""
    sent, refusals = 0, 0
    while refusals < 3:
        try:
            sent += sock.send(pattern(sent, 64 * KIB), socket.MSG_DONTWAIT)
            refusals = 0
        except BlockingIOError:
            refusals += 1
            time.sleep(0.1)
    return sent


def expect_pattern(sock, start=0):
    """Reads to the end of the stream, and returns its length."""
    length = 0
    while data := sock.recv(256 * KIB):
        assert data == pattern(start + length, len(data)), f"wrong bytes after {length}"
        length += len(data)
    return length


class Case(unittest.TestCase):
    """Connections go from A to B."""

    def listener(self, address=B.address, opt_in=True, host=B):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = self.enterContext(host.socket(family, opt_in))
        listener.bind((address, 0))
        listener.listen(1024)
        return listener

    def connect(self, listener, client=None):
        client = self.enterContext(client or A.socket(listener.family))
        client.connect(listener.getsockname())
        return client, self.enterContext(listener.accept()[0])

    def move(self, client, server):
        """Returns once both directions are on RDMA, with nothing left to read."""

        def both_ways():
            for sender, receiver in (client, server), (server, client):
                sender.sendall(bytes(2048))
                self.assertEqual(receive(receiver, 2048), bytes(2048))
            return info(client).rdma_sent and info(server).rdma_sent

        wait_until(both_ways, "the connection to move")
        return client, server

    def moved_pair(self, address=B.address):
        with self.listener(address) as listener:
            return self.move(*self.connect(listener))

    def change(self, host, command, undo):
        host.run(command)
        self.addCleanup(host.run, undo)

    def assert_carries(self, sender, receiver, length):
        sending = in_background(sender.sendall, pattern(7, length))
        self.assertTrue(receive(receiver, length) == pattern(7, length), "wrong bytes")
        sending.result(PATIENCE)

    def assert_carries_on_rdma(self, sender, receiver, length):
        before = info(receiver).rdma_received
        self.assert_carries(sender, receiver, length)
        self.assertEqual(info(receiver).rdma_received - before, length)

    def assert_stays_on_tcp(self, client, server, host, status):
        def has_status():
            self.assert_carries(client, server, 16 * KIB)
            self.assert_carries(server, client, 16 * KIB)
            ports = {client.getsockname()[1], server.getsockname()[1]}
            for connection in host.show()["connections"]:
                if {connection["local-port"], connection["remote-port"]} == ports:
                    self.assertEqual(connection["rdma-sent"] + connection["rdma-received"], 0)
                    if connection["status"] == status:
                        return True
            return False

        wait_until(has_status, status)
