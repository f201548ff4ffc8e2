# SPDX-License-Identifier: GPL-2.0
"""Plays host b by hand, against an RC QP on our device at host a."""

import contextlib
import struct

from pyverbs.mr import MR
from scapy.contrib.roce import AETH, BTH

from .endpoint import BUFFER_SIZE, FIRST_PSN, MTU, RNR_TIMER, Endpoint, counter, wait_for
from .peer import PEER_QPN, HandMadePeer

STRANGER = {4: "192.0.2.3", 6: "2001:db8::3"}
GOOD_DATA = b"good" * 4
BAD_DATA = b"bad!" * 8

SEND_MIDDLE, SEND_ONLY, WRITE_FIRST, WRITE_ONLY, READ = 0x01, 0x04, 0x06, 0x0A, 0x0C
ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE, FETCH_ADD = 0x11, 0x12, 0x14
RNR_NAK, NAK_SEQUENCE, NAK_INVALID_REQUEST, NAK_ACCESS = 0x20, 0x60, 0x61, 0x62


class ResponderOverIPv4(HandMadePeer):
    def setUp(self):
        super().setUp()
        self.target = self.enterContext(contextlib.closing(Endpoint("a", self.family)))
        self.target.connect("b", PEER_QPN)
        self.mr = self.target.mr
        self.before = self.target.memory()

    def request(self, opcode, body, source=None, **fields):
        fields = {"dqpn": self.target.qp.qp_num, "psn": FIRST_PSN, "ackreq": 1} | fields
        return self.frame(BTH(opcode=opcode, **fields) / body, source)

    def reth(self, length, offset=0, rkey=None):
        return struct.pack("!QII", (self.mr.buf + offset) % 2**64, rkey or self.mr.rkey, length)

    def write(self, data, **fields):
        return self.request(WRITE_ONLY, self.reth(len(data)) + data, **fields)

    def fetch_add(self, offset=0, rkey=None):
        body = struct.pack("!QIQQ", self.mr.buf + offset, rkey or self.mr.rkey, 1, 0)
        return self.request(FETCH_ADD, body)

    def answer_to(self, frame):
        self.wire.send(frame)
        answer = BTH(self.answers.recv(65536))
        self.assertEqual(answer.dqpn, PEER_QPN)
        return answer

    def assert_good_write_works(self):
        answer = self.answer_to(self.write(GOOD_DATA))
        self.assertEqual((answer.opcode, answer.psn), (ACKNOWLEDGE, FIRST_PSN))
        self.assertLess(answer[AETH].syndrome, RNR_NAK)
        self.assertEqual(self.target.memory(), GOOD_DATA + self.before[len(GOOD_DATA) :])

    def assert_dropped(self, frame, counter_name):
        count = counter("a", counter_name)
        self.wire.send(frame)
        wait_for(lambda: counter("a", counter_name) > count, f"{counter_name} to rise")
        # The same PSN is still expected, and no answer to the bad packet comes first.
        self.assert_good_write_works()
        self.assertEqual(counter("a", counter_name), count + 1)

    def assert_refused(self, frame, syndrome):
        answer = self.answer_to(frame)
        self.assertEqual((answer.opcode, answer.psn), (ACKNOWLEDGE, FIRST_PSN))
        self.assertEqual(hex(answer[AETH].syndrome), hex(syndrome))
        self.assertEqual(self.target.memory(), self.before)

    def test_bad_icrc(self):
        self.assert_dropped(self.write(BAD_DATA, icrc=0x12345678), "icrc_errors")

    def test_payload_damaged_on_the_way(self):
        frame = self.write(BAD_DATA).replace(b"bad!", b"bad?", 1)
        self.assert_dropped(frame, "icrc_errors")

    def test_wrong_source(self):
        self.assert_dropped(self.write(BAD_DATA, source=STRANGER[self.family]), "wrong_source")

    def test_wrong_pkey(self):
        self.assert_dropped(self.write(BAD_DATA, pkey=0x1234), "wrong_pkey")

    def test_unknown_qp(self):
        self.assert_dropped(self.write(BAD_DATA, dqpn=0xABCDEF), "unknown_qp")

    def test_shorter_than_a_base_header(self):
        self.assert_dropped(self.frame(bytes([WRITE_ONLY]) + bytes(7)), "malformed_packets")

    def test_truncated_extension_header(self):
        self.assert_dropped(self.request(WRITE_ONLY, self.reth(0)[:8]), "malformed_packets")

    def test_unknown_transport_version(self):
        self.assert_dropped(self.write(BAD_DATA, version=1), "malformed_packets")

    def test_more_padding_than_payload(self):
        self.assert_dropped(self.write(b"", padcount=3), "malformed_packets")

    def test_write_with_wrong_key(self):
        reth = self.reth(len(BAD_DATA), rkey=self.mr.rkey ^ 1)
        self.assert_refused(self.request(WRITE_ONLY, reth + BAD_DATA), NAK_ACCESS)

    def test_write_past_the_end(self):
        reth = self.reth(len(BAD_DATA), offset=BUFFER_SIZE - len(BAD_DATA) + 1)
        self.assert_refused(self.request(WRITE_ONLY, reth + BAD_DATA), NAK_ACCESS)

    def test_write_before_the_start(self):
        reth = self.reth(len(BAD_DATA), offset=-1)
        self.assert_refused(self.request(WRITE_ONLY, reth + BAD_DATA), NAK_ACCESS)

    def test_write_whose_later_packets_would_overrun(self):
        reth = self.reth(BUFFER_SIZE + 1)
        self.assert_refused(self.request(WRITE_FIRST, reth + bytes(MTU)), NAK_ACCESS)

    def test_write_without_permission(self):
        local_only = MR(self.target.pd, BUFFER_SIZE, 0, address=self.mr.buf)
        reth = self.reth(len(BAD_DATA), rkey=local_only.rkey)
        self.assert_refused(self.request(WRITE_ONLY, reth + BAD_DATA), NAK_ACCESS)

    def test_write_longer_than_it_says(self):
        self.assert_refused(self.request(WRITE_ONLY, self.reth(4) + BAD_DATA), NAK_INVALID_REQUEST)

    def test_read_with_wrong_key(self):
        self.assert_refused(self.request(READ, self.reth(8, rkey=self.mr.rkey ^ 1)), NAK_ACCESS)

    def test_read_whose_address_wraps(self):
        self.assert_refused(self.request(READ, self.reth(16, -self.mr.buf - 8)), NAK_ACCESS)

    def test_atomic_with_wrong_key(self):
        self.assert_refused(self.fetch_add(rkey=self.mr.rkey ^ 1), NAK_ACCESS)

    def test_misaligned_atomic(self):
        self.assert_refused(self.fetch_add(offset=4), NAK_INVALID_REQUEST)

    def test_middle_packet_with_no_first(self):
        self.target.post_receive()
        self.assert_refused(self.request(SEND_MIDDLE, bytes(MTU)), NAK_INVALID_REQUEST)

    def test_psn_from_the_future(self):
        self.assert_refused(self.write(BAD_DATA, psn=FIRST_PSN + 5), NAK_SEQUENCE)
        self.assert_good_write_works()

    def test_packet_beyond_a_gap_waits_for_it_to_be_filled(self):
        self.assert_refused(self.write(GOOD_DATA, psn=FIRST_PSN + 1), NAK_SEQUENCE)
        self.assertEqual(self.answer_to(self.write(bytes(len(GOOD_DATA)))).psn, FIRST_PSN + 1)
        self.assertEqual(self.target.memory()[: len(GOOD_DATA)], GOOD_DATA)

    def test_send_with_no_receive(self):
        self.assert_refused(self.request(SEND_ONLY, BAD_DATA), RNR_NAK | RNR_TIMER)

    def test_repeated_atomic_runs_once(self):
        (value,) = struct.unpack_from("=Q", self.before)
        for _ in range(2):
            answer = self.answer_to(self.fetch_add())
            self.assertEqual(answer.opcode, ATOMIC_ACKNOWLEDGE)
            self.assertEqual(bytes(answer.payload)[4:12], struct.pack("!Q", value))
        self.assertEqual(self.target.memory()[:8], struct.pack("=Q", (value + 1) % 2**64))


class ResponderOverIPv6(ResponderOverIPv4):
    family = 6
