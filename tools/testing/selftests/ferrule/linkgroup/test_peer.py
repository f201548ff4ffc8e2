# SPDX-License-Identifier: GPL-2.0
"""A peer written from the protocol's specification, which then oversteps it.

It runs on host A and dials from A's own address, as any user there could.
"""

import hmac
import json
import os
import socket
import struct
import subprocess
import tempfile
from collections import namedtuple

from .hosts import KIB, A, B, Case, info, wait_until

JOIN, ACK, GOODBYE, ENDPOINTS = 1, 2, 3, 16
OFFER, ACCEPT, REFUSE, CONFIRM, SWITCH, DATA, WINDOW, FIN, CLOSE, RESET = range(32, 42)
GROUP_KEY, WELCOME, JOIN_PROOF, OFFER_PROOF, ACCEPT_PROOF = range(1, 6)
REFUSED, UNKNOWN_GROUP = 1, 2
FIRST_SEQUENCE = 0xFFFFFFF0
HEAD = struct.Struct(">BxHIIIQ")
TCP_REPAIR, TCP_REPAIR_QUEUE, TCP_QUEUE_SEQ, TCP_SEND_QUEUE = 19, 20, 21, 2

Frame = namedtuple("Frame", "kind credit sequence ack value subject body")


def mapped(address):
    return socket.inet_pton(socket.AF_INET6, f"::ffff:{address}")


def encode_tuple(client):
    ends = client.getsockname(), client.getpeername()
    return b"".join(mapped(address) + struct.pack(">H", port) for address, port in ends)


def next_sequence(sock):
    """What only the connection's owner can know."""
    sock.setsockopt(socket.SOL_TCP, TCP_REPAIR, 1)
    sock.setsockopt(socket.SOL_TCP, TCP_REPAIR_QUEUE, TCP_SEND_QUEUE)
    sequence = sock.getsockopt(socket.SOL_TCP, TCP_QUEUE_SEQ) % 2**32
    sock.setsockopt(socket.SOL_TCP, TCP_REPAIR, -1)
    return sequence


class Peer:
    def __init__(
        self, case, group=None, key=bytes(32), version=1, local=A.address, remote=B.address
    ):
        self.group = group or os.urandom(8)
        hello = (
            b"FRLG"
            + bytes([version, not group, 0, 0])
            + self.group
            + struct.pack(">I", 1)
            + os.urandom(16)
        )
        self.process = case.enterContext(
            A.start("./linkgroup_peer", local, remote, hello.hex(), stdin=subprocess.PIPE)
        )
        case.addCleanup(self.process.kill)
        self.outcome, self.reply = self.read()
        transcript = hello + self.reply[8:24] + mapped(local) + mapped(remote)
        self.key = key
        if not group:
            self.key = self.sign(GROUP_KEY, transcript)
        self.welcome_is_genuine = self.reply[24:56] == self.sign(WELCOME, transcript)
        self.proof = self.sign(JOIN_PROOF, transcript)
        self.sequence = self.expected = FIRST_SEQUENCE
        self.taken = 0

    def sign(self, purpose, transcript):
        return hmac.digest(self.key, bytes([purpose]) + transcript, "sha256")

    def read(self):
        word, _, data = self.process.stdout.readline().partition(" ")
        return word, bytes.fromhex(data)

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.read()

    def join(self):
        self.ask("send " + (HEAD.pack(JOIN, 0, 0, 0, 0, 0) + self.proof).hex())
        return self

    def send(self, kind, subject=0, value=0, body=b""):
        head = HEAD.pack(kind, self.taken, self.sequence, self.expected, value, subject)
        self.sequence = (self.sequence + (kind > GOODBYE)) % 2**32
        self.ask("send " + (head + body).hex())

    def frames(self):
        """Every frame, until the link ends."""
        while (answer := self.ask("receive"))[0] == "ok":
            frame = Frame(*HEAD.unpack_from(answer[1]), answer[1][HEAD.size :])
            self.taken += 1
            if frame.kind == GOODBYE:
                return
            if frame.kind == ACK:
                self.send(ACK)
            else:
                self.expected = (frame.sequence + 1) % 2**32
            yield frame

    def expect(self, *kinds):
        return next(frame for frame in self.frames() if frame.kind in kinds)


class Strangers(Case):
    def joined(self):
        peer = Peer(self).join()
        self.assertTrue(peer.welcome_is_genuine)
        peer.expect(ENDPOINTS)
        return peer

    def assert_is_thrown_out(self, peer):
        """Its link ends at once, and it is sent no connection's bytes."""
        for count, frame in enumerate(peer.frames()):
            self.assertNotIn(frame.kind, (CONFIRM, SWITCH, DATA))
            self.assertLess(count, 20)

    def offered_connection(self, peer):
        """The client has not opted in, so only the peer could answer for it."""
        client, server = self.connect(self.listener(), A.socket(opt_in=False))
        starts = struct.pack(">II", next_sequence(client), next_sequence(server))
        self.assert_carries(client, server, 8 * KIB)
        offer = peer.expect(OFFER)
        self.assertEqual(offer.body[:36], encode_tuple(client))
        return client, server, offer, struct.pack(">Q", offer.subject) + offer.body[:36] + starts

    def test_a_peer_that_keeps_to_the_specification_is_served(self):
        peer = self.joined()
        client, server, offer, transcript = self.offered_connection(peer)
        self.assertEqual(offer.body[36:], peer.sign(OFFER_PROOF, transcript))
        peer.send(ACCEPT, offer.subject, body=peer.sign(ACCEPT_PROOF, transcript))
        peer.expect(CONFIRM)
        peer.send(SWITCH, offer.subject, next_sequence(client))
        peer.send(DATA, offer.subject, body=b"ping")
        self.assertEqual(server.recv(100), b"ping")
        server.sendall(b"pong")
        self.assertEqual(peer.expect(DATA).body, b"pong")
        peer.send(GOODBYE)
        self.assertRaises(ConnectionResetError, server.recv, 1)

    def test_it_cannot_answer_for_a_connection_that_is_not_its_own(self):
        for kind in ACCEPT, DATA, FIN, RESET:
            peer = self.joined()
            client, server, offer, transcript = self.offered_connection(peer)
            guess = peer.sign(ACCEPT_PROOF, transcript[:-1] + bytes([transcript[-1] ^ 1]))
            peer.send(kind, offer.subject, body=guess)
            self.assert_is_thrown_out(peer)
            self.assert_carries(client, server, 8 * KIB)
            self.assert_carries(server, client, 8 * KIB)
            self.assertEqual(info(server).rdma_sent + info(server).rdma_received, 0)
            server.close()

    def test_it_cannot_offer_a_connection_that_is_not_its_own(self):
        peer = self.joined()
        client, server = self.connect(self.listener(A.address, opt_in=False, host=A), B.socket())
        transcript = struct.pack(">Q", 1) + encode_tuple(client) + struct.pack(">II", 1, 2)
        peer.send(OFFER, 1, body=encode_tuple(client) + peer.sign(OFFER_PROOF, transcript))
        self.assertEqual(peer.expect(ACCEPT, REFUSE).kind, REFUSE)
        self.assert_carries(client, server, 8 * KIB)
        peer.send(GOODBYE)

    def test_it_cannot_join_a_group_without_its_key(self):
        member = self.joined()
        links = B.show()["links"]
        stranger = Peer(self, member.group, os.urandom(32))
        self.assertEqual((stranger.outcome, stranger.welcome_is_genuine), ("established", False))
        self.assert_is_thrown_out(stranger.join())
        self.assertIn(
            max(link["link"] for link in links), [link["link"] for link in B.show()["links"]]
        )

        elsewhere = Peer(
            self, member.group, member.key, local=A.second_address, remote=B.second_address
        )
        self.assertEqual((elsewhere.outcome, elsewhere.reply[5]), ("rejected", REFUSED))
        member.send(GOODBYE)

    def test_an_unknown_group_or_version_is_rejected(self):
        for peer, code in (
            (Peer(self, os.urandom(8)), UNKNOWN_GROUP),
            (Peer(self, version=2), REFUSED),
        ):
            self.assertEqual(
                (peer.outcome, peer.reply[:6]), ("rejected", b"FRLG\x01" + bytes([code]))
            )

    def test_it_cannot_found_a_group_without_the_shared_key(self):
        path = f"{self.enterContext(tempfile.TemporaryDirectory())}/key"
        B.run(f"ferrule key generate {path}")
        self.change(B, f"ferrule key set {path}", "ferrule key clear")
        groups = {group["group"] for group in B.show()["groups"]}
        self.assert_is_thrown_out(Peer(self).join())
        self.assertLessEqual({group["group"] for group in B.show()["groups"]}, groups)

    def test_it_cannot_write_even_with_its_links_own_key(self):
        peer = self.joined()
        domains = json.loads(B.run(f"rdma -j resource show pd dev {B.devices[0]}"))
        newest = max((pd for pd in domains if "local_dma_lkey" in pd), key=lambda pd: pd["pdn"])
        key = int(newest["local_dma_lkey"], 16)
        # A write that got through to this address would be an oops.
        self.assertEqual(peer.ask(f"write {key} 4096")[0], "failed")

    def test_bad_frames_end_only_its_own_group(self):
        bystander = self.moved_pair()
        groups = len(B.show()["groups"])
        frames = [
            b"\x02",
            HEAD.pack(99, 0, 0, FIRST_SEQUENCE, 0, 0),
            HEAD.pack(ACK, 1000, 0, FIRST_SEQUENCE, 0, 0),
            HEAD.pack(ACK, 0, 0, 1000, 0, 0),
            HEAD.pack(DATA, 0, 1000, FIRST_SEQUENCE, 0, 2) + b"x",
            HEAD.pack(OFFER, 0, FIRST_SEQUENCE, FIRST_SEQUENCE, 0, 1) + b"short",
        ]
        for frame in frames:
            peer = self.joined()
            peer.ask(f"send {frame.hex()}")
            self.assert_is_thrown_out(peer)
        wait_until(lambda: len(B.show()["groups"]) <= groups, "its groups to end")
        self.assert_carries_on_rdma(*bystander, 100 * KIB)
