# SPDX-License-Identifier: GPL-2.0
"""A moved connection behaves as TCP does."""

import errno
import os
import select
import signal
import socket
import struct
import tempfile
import termios
import time

from .hosts import (
    KIB,
    MIB,
    MOVED,
    PATIENCE,
    TCP_ULP,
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
    receive,
    set_timeouts,
    wait_until,
)


def events(sock, mask):
    poller = select.poll()
    poller.register(sock, mask)
    return dict(poller.poll(PATIENCE * 1000)).get(sock.fileno(), 0)


class Data(Case):
    def test_sizes_around_a_frame_and_a_window(self):
        client, server = self.moved_pair()
        for length in 1, 16 * KIB, 16 * KIB + 1, 32 * KIB, 32 * KIB + 1, load(5, 1) * MIB + 3:
            self.assert_carries_on_rdma(client, server, length)
            self.assert_carries_on_rdma(server, client, length)

    def test_the_bytes_are_in_rdma_packets_and_not_in_tcp(self):
        def tcp_bytes_received():
            return struct.unpack_from(
                "Q", server.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 136), 128
            )

        client, server = self.moved_pair()
        before = tcp_bytes_received(), sum(link["rdma-received"] for link in B.show()["links"])
        self.assert_carries_on_rdma(client, server, MIB)
        self.assertEqual(tcp_bytes_received(), before[0])
        self.assertGreaterEqual(
            sum(link["rdma-received"] for link in B.show()["links"]), before[1] + MIB
        )

    def test_a_move_in_the_middle_of_both_streams(self):
        def send(sock):
            sent = 0
            while info(sock).rdma_sent < 100 * KIB:
                sent += sock.send(pattern(sent, 3001))
            sock.shutdown(socket.SHUT_WR)
            return sent

        listener = self.listener()
        for _ in range(load(10, 2)):
            pair = self.connect(listener)
            senders = [in_background(send, sock) for sock in pair]
            readers = [in_background(expect_pattern, sock) for sock in reversed(pair)]
            for sender, reader in zip(senders, readers, strict=True):
                self.assertEqual(reader.result(PATIENCE), sender.result(PATIENCE))

    def test_ipv6_and_mapped_ipv4(self):
        for host in A, B:
            self.change(
                host,
                f"ferrule endpoint add {host.address6}",
                f"ferrule endpoint del {host.address6}",
            )
        self.assert_carries_on_rdma(*self.moved_pair(B.address6), 100 * KIB)
        self.assert_carries_on_rdma(*self.moved_pair(f"::ffff:{B.address}"), 100 * KIB)

    def test_an_idle_connection_moves_too(self):
        client, server = self.connect(self.listener())
        wait_until(lambda: info(client).status == info(server).status == MOVED, "the move")
        self.assert_carries_on_rdma(server, client, 10)

    def test_peeking_and_counting_across_the_switch(self):
        client, server = self.connect(self.listener())
        client.sendall(b"on TCP, ")
        wait_until(lambda: info(client).status == info(server).status == MOVED, "the move")
        client.sendall(b"on RDMA")
        self.assertEqual(server.recv(15, socket.MSG_PEEK | socket.MSG_WAITALL), b"on TCP, on RDMA")
        self.assertEqual(queued(server, termios.FIONREAD), 15)
        self.assertEqual(server.recv(100), b"on TCP, on RDMA")
        self.assertEqual((info(server).tcp_received, info(server).rdma_received), (8, 7))

    def test_waitall_trunc_and_the_low_water_mark(self):
        client, server = self.moved_pair()
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 6)
        client.sendall(b"abc")
        wait_until(lambda: queued(server, termios.FIONREAD) == 3)
        self.assertEqual(select.select([server], [], [], 0)[0], [])
        client.sendall(b"def")
        self.assertEqual(events(server, select.POLLIN), select.POLLIN)
        self.assertEqual(server.recv_into(bytearray(2), 2, socket.MSG_TRUNC), 2)
        whole = in_background(server.recv, 4 + MIB, socket.MSG_WAITALL)
        client.sendall(pattern(0, MIB))
        self.assertTrue(whole.result(PATIENCE) == b"cdef" + pattern(0, MIB))

    def test_sendfile_and_splice(self):
        client, server = self.moved_pair()
        before = info(server).rdma_received
        with tempfile.TemporaryFile() as file:
            file.write(pattern(0, 300 * KIB))
            file.seek(0)
            sending = in_background(client.sendfile, file)
            pipe_out, pipe_in = os.pipe()
            data = b""
            while len(data) < 300 * KIB:
                data += os.read(pipe_out, os.splice(server.fileno(), pipe_in, 64 * KIB))
            sending.result(PATIENCE)
        self.assertTrue(data == pattern(0, 300 * KIB))
        self.assertEqual(info(server).rdma_received - before, 300 * KIB)

    def test_a_stalled_reader_holds_up_no_other_connection(self):
        stalled, reader = self.moved_pair()
        sent = fill(stalled)
        self.assertLess(sent, 4 * MIB)
        self.assertGreater(queued(stalled, termios.TIOCOUTQ), 0)
        self.assert_carries_on_rdma(*self.moved_pair(), MIB)
        stalled.close()
        self.assertEqual(expect_pattern(reader), sent)

    def test_many_short_connections_each_get_their_own_bytes(self):
        def serve(listener):
            for _ in range(rounds):
                with listener.accept()[0] as server:
                    while data := server.recv(64 * KIB):
                        server.sendall(data)

        def call(listener, number):
            on_rdma = 0
            for turn in range(rounds):
                with A.socket() as client:
                    client.connect(listener.getsockname())
                    for part in range(1 + turn):
                        data = pattern(number * 4001 + turn * 101 + part, 3000 + number)
                        client.sendall(data)
                        self.assertTrue(receive(client, len(data)) == data)
                    on_rdma += info(client).rdma_received
            return on_rdma

        self.moved_pair()
        self.change(B, "ferrule set --move-after 0", "ferrule set --move-after 4096")
        clients, rounds, listener = load(64, 8), 6, self.listener()
        servers = [in_background(serve, listener) for _ in range(clients)]
        calls = [in_background(call, listener, number) for number in range(clients)]
        self.assertGreater(sum(call.result(4 * PATIENCE) for call in calls), 0)
        for server in servers:
            server.result(PATIENCE)


class Waiting(Case):
    def test_non_blocking_connect_and_edge_triggered_epoll(self):
        listener, client = self.listener(), self.enterContext(A.socket())
        client.setblocking(False)
        self.assertEqual(client.connect_ex(listener.getsockname()), errno.EINPROGRESS)
        server = self.enterContext(listener.accept()[0])
        server.setblocking(False)
        epoll = self.enterContext(select.epoll())
        epoll.register(client, select.EPOLLOUT | select.EPOLLET)
        epoll.register(server, select.EPOLLIN | select.EPOLLET)
        sent, received, ended = 0, 0, False
        while not ended:
            ready = dict(epoll.poll(PATIENCE))
            self.assertTrue(ready, f"no edge after {sent} bytes sent and {received} received")
            try:
                while client.fileno() in ready and info(client).rdma_sent < load(8, 2) * MIB:
                    sent += client.send(pattern(sent, 50000))
                if client.fileno() in ready:
                    client.close()
            except BlockingIOError:
                pass
            try:
                while server.fileno() in ready and not ended:
                    data = server.recv(70000)
                    self.assertTrue(data == pattern(received, len(data)))
                    received, ended = received + len(data), not data
            except BlockingIOError:
                pass
        self.assertEqual(received, sent)

    def test_time_outs(self):
        client, _ = self.moved_pair()
        fill(client)
        set_timeouts(client, 0.2)
        started = time.monotonic()
        self.assertRaises(BlockingIOError, client.recv, 1)
        self.assertRaises(BlockingIOError, client.sendall, bytes(4 * MIB))
        self.assertGreater(time.monotonic() - started, 0.35)

    def test_a_signal_interrupts_a_read_and_loses_nothing(self):
        def interrupt(*_):
            raise KeyboardInterrupt

        client, server = self.moved_pair()
        set_timeouts(client, 0)
        self.addCleanup(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
        with self.assertRaises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            client.recv(1)
        self.assert_carries_on_rdma(server, client, 100)

    def test_shutdown_wakes_a_reader(self):
        client, _ = self.moved_pair()
        reader = in_background(client.recv, 1)
        time.sleep(0.1)
        client.shutdown(socket.SHUT_RD)
        self.assertEqual(reader.result(PATIENCE), b"")

    def test_opting_in_needs_a_socket_that_is_not_connected(self):
        client, _ = self.connect(self.listener(), A.socket(opt_in=False))
        with self.assertRaises(OSError) as caught:
            client.setsockopt(socket.SOL_TCP, TCP_ULP, b"ferrule")
        self.assertEqual(caught.exception.errno, errno.EISCONN)

    def test_a_refused_connection_can_be_tried_again(self):
        client = A.socket()
        self.assertRaises(ConnectionRefusedError, client.connect, (B.address, 1))
        self.assert_carries_on_rdma(*self.move(*self.connect(self.listener(), client)), 100)


class Endings(Case):
    def test_half_close(self):
        client, server = self.moved_pair()
        client.sendall(b"last")
        client.shutdown(socket.SHUT_WR)
        self.assertEqual(events(server, select.POLLRDHUP), select.POLLRDHUP)
        self.assertEqual(receive(server, 10), b"last")
        self.assertRaises(BrokenPipeError, client.send, b"x")
        self.assert_carries_on_rdma(server, client, MIB)
        server.shutdown(socket.SHUT_WR)
        self.assertEqual(events(client, 0), select.POLLHUP)
        self.assertEqual(client.recv(1), b"")

    def test_half_close_before_the_move(self):
        client, server = self.connect(self.listener())
        client.sendall(b"request")
        client.shutdown(socket.SHUT_WR)
        wait_until(lambda: info(server).status == MOVED, "the move")
        self.assertEqual(receive(server, 100), b"request")
        self.assert_carries_on_rdma(server, client, 100 * KIB)

    def test_a_close_at_any_point_of_the_move_loses_nothing(self):
        self.moved_pair()
        self.change(B, "ferrule set --move-after 0", "ferrule set --move-after 4096")
        listener = self.listener()
        for writes in range(load(60, 12)):
            sender, receiver = self.connect(listener)[:: 1 if writes % 2 else -1]
            for part in range(writes):
                sender.sendall(pattern(part * 1000, 1000))
            sender.close()
            self.assertEqual(expect_pattern(receiver), writes * 1000)

    def test_a_child_inherits_it_and_exits_with_bytes_unsent(self):
        client, server = self.moved_pair()
        if (child := os.fork()) == 0:
            client.sendall(pattern(0, 500 * KIB))
            os._exit(0 if info(client).rdma_sent >= 500 * KIB else 1)
        client.close()
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(expect_pattern(server), 500 * KIB)

    def test_writing_to_a_closed_peer_raises_sigpipe(self):
        client, server = self.moved_pair()
        server.close()
        self.assertEqual(client.recv(1), b"")
        client.send(b"as on TCP, the first write succeeds")
        raised = []
        previous = signal.signal(signal.SIGPIPE, lambda *_: raised.append(True))
        self.addCleanup(signal.signal, signal.SIGPIPE, previous)
        self.assertRaises(BrokenPipeError, client.send, b"x", socket.MSG_NOSIGNAL)
        self.assertEqual(raised, [])
        self.assertRaises(BrokenPipeError, client.send, b"x")
        self.assertEqual(raised, [True])

    def test_closing_with_bytes_unread_resets(self):
        client, server = self.moved_pair()
        client.sendall(b"never read")
        events(server, select.POLLIN)
        server.close()
        self.assertEqual(events(client, 0), select.POLLERR | select.POLLHUP)
        self.assertRaises(ConnectionResetError, client.recv, 1)
        self.assertRaises(ConnectionResetError, client.recv, 1)

    def test_a_linger_of_zero_resets(self):
        client, server = self.moved_pair()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
        self.assertRaises(ConnectionResetError, server.recv, 1)
