# SPDX-License-Identifier: GPL-2.0
"""Links, devices and peers that go away."""

import operator
import os
import selectors
import socket
import termios
import time
from pathlib import Path

from .hosts import (
    KIB,
    MIB,
    PATIENCE,
    RESET,
    A,
    B,
    Case,
    expect_pattern,
    fill,
    in_background,
    info,
    load,
    pattern,
    queued,
    wait_until,
)

FLAPS = int(
    os.environ.get("FERRULE_FLAPS", load(20, 3) if "FERRULE_SOAK" in os.environ else load(2, 1))
)


class Traffic:
    """Checked streams that keep every send queue full, half of them in each direction.

    One thread drives them all, since a thread for each would starve the test itself.
    """

    def __init__(self, case, count):
        self.case, self.stopping = case, False
        listener = case.listener()
        pairs = [case.connect(listener) for _ in range(count)]
        self.pairs = [case.move(*pair)[:: 1 if n % 2 else -1] for n, pair in enumerate(pairs)]
        A.wait_for_links(2)
        self.before = [info(receiver).rdma_received for _, receiver in self.pairs]
        self.sent, self.received = [0] * count, [0] * count
        self.job = in_background(self.pump)

    def pump(self):
        selector = selectors.DefaultSelector()
        for number, (sender, receiver) in enumerate(self.pairs):
            selector.register(sender, selectors.EVENT_WRITE, (number, self.send))
            selector.register(receiver, selectors.EVENT_READ, (number, self.receive))
        while selector.get_map():
            # At full speed, the debug kernel would have no time left for the test's commands.
            time.sleep(load(0, 0.5))
            for key, _ in selector.select():
                number, step = key.data
                if not step(number, key.fileobj):
                    selector.unregister(key.fileobj)

    def send(self, number, sock):
        if self.stopping:
            sock.shutdown(socket.SHUT_WR)
            return False
        data = pattern(number * 997 + self.sent[number], 200 * KIB)
        self.sent[number] += sock.send(data, socket.MSG_DONTWAIT)
        return True

    def receive(self, number, sock):
        data = sock.recv(200 * KIB, socket.MSG_DONTWAIT)
        assert data == pattern(number * 997 + self.received[number], len(data)), "wrong bytes"
        self.received[number] += len(data)
        return data

    def expect_progress(self):
        """Waits until more has been read than can have been waiting for the readers."""
        waiting = sum(queued(receiver, termios.FIONREAD) for _, receiver in self.pairs)
        goal = sum(self.received) + waiting + load(2 * MIB, 512 * KIB)
        wait_until(lambda: self.job.done() or sum(self.received) > goal, "the streams to go on")
        assert not self.job.done(), self.job.exception()

    def finish(self):
        self.stopping = True
        self.job.result(4 * PATIENCE)
        self.case.assertEqual(self.received, self.sent)
        after = [info(receiver).rdma_received for _, receiver in self.pairs]
        self.case.assertEqual(list(map(operator.sub, after, self.before)), self.sent)


def wait_for_state(host, state):
    wait_until(lambda: [group["state"] for group in host.show()["groups"]] == [state], state)


class Links(Case):
    def test_one_connection_stripes_over_both_links(self):
        client, server = self.moved_pair()
        before = [link["rdma-sent"] for link in A.wait_for_links(2)]
        self.assert_carries_on_rdma(client, server, 4 * MIB)
        for link, earlier in zip(A.show()["links"], before, strict=True):
            self.assertGreater(link["rdma-sent"] - earlier, 256 * KIB)

    def test_each_port_goes_down_and_up_under_load(self):
        traffic = Traffic(self, load(32, 4))
        for flap in range(FLAPS):
            for path in 0, 1:
                host = (A, B)[(flap + path) % 2]
                host.take_down(path)
                traffic.expect_progress()
                host.bring_up(path)
                A.wait_for_links(2)
        traffic.finish()

    def test_a_link_that_silently_drops_everything(self):
        traffic = Traffic(self, 2)
        for path in 0, 1:
            chain = f"type filter hook ingress device {B.netdevs[path]} priority 0; policy drop;"
            B.run("nft -f -", input=f"table netdev hole {{ chain in {{ {chain} }}; }}")
            traffic.expect_progress()
            if path == 1:
                wait_until(lambda: len(A.show()["links"]) == 1, "the link to be given up")
            B.run("nft flush ruleset")
            A.wait_for_links(2)
        traffic.finish()

    def test_bytes_written_before_a_close_survive_an_outage(self):
        client, server = self.moved_pair()
        A.wait_for_links(2)
        for path in 0, 1:
            A.take_down(path)
        wait_for_state(A, "suspended")
        sent = fill(client)
        client.close()
        A.bring_up(1)
        self.assertEqual(expect_pattern(server), sent)
        A.bring_up(0)
        A.wait_for_links(2)


class Devices(Case):
    def test_every_device_is_deleted_and_one_returns_with_another_mtu(self):
        traffic = Traffic(self, 2)
        for host in A, B:
            for device in host.devices:
                host.run(f"rdma link del {device}")
            wait_for_state(host, "suspended")
        for host in A, B:
            self.change(
                host,
                f"ip link set {host.netdevs[1]} mtu 1500",
                f"ip link set {host.netdevs[1]} mtu 9000",
            )
            host.add_device(1)
        traffic.expect_progress()
        self.assertIn("active_mtu:\t\t1024", A.run(f"ibv_devinfo -d {A.devices[1]}"))
        for host in A, B:
            host.add_device(0)
        A.wait_for_links(2)
        traffic.finish()

    def test_a_device_goes_while_its_link_is_still_connecting(self):
        client, server = self.moved_pair()
        A.wait_for_links(2)
        chain = f"type filter hook ingress device {B.netdevs[1]} priority 0; udp dport 4791 drop;"
        B.run("nft -f -", input=f"table netdev hole {{ chain in {{ {chain} }}; }}")
        B.run(f"rdma link del {B.devices[1]}")
        wait_until(lambda: len(A.show()["links"]) == 1, "the link to be given up")
        listing = f"rdma resource show cm_id link {A.devices[1]}"
        wait_until(lambda: " CONNECT " in A.run(listing), "a new attempt")
        A.run(f"rdma link del {A.devices[1]}")
        B.run("nft flush ruleset")
        self.assert_carries_on_rdma(client, server, 100 * KIB)
        for host in A, B:
            host.add_device(1)
        A.wait_for_links(2)


class TimeOuts(Case):
    def setUp(self):
        for host in A, B:
            self.change(host, "ferrule set --timeout 1", "ferrule set --timeout 600")

    def test_leftovers_that_nobody_reads_end_in_a_reset(self):
        client, server = self.moved_pair()
        fill(client)
        client.close()
        wait_until(lambda: info(server).status == RESET, "the reset")
        self.assertRaises(ConnectionResetError, expect_pattern, server)

    def test_with_no_link_blocked_callers_are_reset(self):
        client, server = self.moved_pair()
        closing, reader = self.moved_pair()
        fill(client)
        blocked = [in_background(client.sendall, bytes(4 * MIB)), in_background(reader.recv, 1)]
        for path in 0, 1:
            A.take_down(path)
            self.addCleanup(A.bring_up, path)
        closing.close()
        for call in blocked:
            self.assertIsInstance(call.exception(PATIENCE), ConnectionError)
        self.assertRaises(ConnectionResetError, expect_pattern, server)
        self.assertRaises(ConnectionResetError, client.recv, 1)
        wait_until(lambda: not A.show()["groups"] and not B.show()["groups"], "the groups to end")


class Namespaces(Case):
    def test_deleting_one_with_bytes_unsent_resets_its_peer(self):
        client, server = self.moved_pair()
        B.run("ferrule set --timeout 1")
        fill(client)
        client.close()
        B.run("ip netns del a")
        wait_until(
            lambda: not Path("/sys/class/infiniband", A.devices[0]).exists(),
            "the namespace to go",
        )
        self.assertRaises(ConnectionResetError, expect_pattern, server)
