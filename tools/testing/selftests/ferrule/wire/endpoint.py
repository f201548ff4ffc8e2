# SPDX-License-Identifier: GPL-2.0
"""An RC QP with one buffer, on a device of lib/network.sh."""

import ipaddress
import os
import time
from pathlib import Path

from pyverbs import enums
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

ADDRESS = {
    ("a", 4): "192.0.2.1",
    ("b", 4): "192.0.2.2",
    ("a", 6): "2001:db8::1",
    ("b", 6): "2001:db8::2",
}
MAC = {"a": "02:00:00:00:00:0a", "b": "02:00:00:00:00:0b"}
ROCE_PORT = 4791
PATIENCE_SECONDS = 10 * int(os.environ["FERRULE_SLOWNESS"])

BUFFER_SIZE = 16384
MTU = 1024
FIRST_PSN = 100
RNR_TIMER = 14
REMOTE_ACCESS = (
    enums.IBV_ACCESS_REMOTE_READ | enums.IBV_ACCESS_REMOTE_WRITE | enums.IBV_ACCESS_REMOTE_ATOMIC
)


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return result


def gid_of(host, family):
    address = ADDRESS[host, family]
    number = int(ipaddress.IPv6Address(address if family == 6 else f"::ffff:{address}"))
    return number.to_bytes(16).hex(":", 2)


def counter(host, name):
    return int(Path(f"/sys/class/infiniband/rdma_{host}/ports/1/hw_counters/{name}").read_text())


class Endpoint:
    def __init__(self, host, family, size=BUFFER_SIZE):
        self.host, self.family, self.size = host, family, size
        self.context = Context(name=f"rdma_{host}")
        self.pd = PD(self.context)
        self.cq = CQ(self.context, 16)
        self.mr = MR(self.pd, size, enums.IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)
        self.fill()
        capacity = QPCap(max_send_wr=4, max_recv_wr=4)
        self.qp = QP(self.pd, QPInitAttr(enums.IBV_QPT_RC, scq=self.cq, rcq=self.cq, cap=capacity))

    def close(self):
        self.context.close()

    def connect(self, peer_host, peer_qpn, timeout=20):
        own_gid = gid_of(self.host, self.family)
        index = next(i for i in range(10) if self.context.query_gid(1, i).gid == own_gid)
        route = GlobalRoute(
            dgid=GID(gid_of(peer_host, self.family)), sgid_index=index, hop_limit=64
        )
        attr = QPAttr(port_num=1, path_mtu=enums.IBV_MTU_1024)
        attr.ah_attr = AHAttr(port_num=1, is_global=1, gr=route)
        attr.dest_qp_num = peer_qpn
        attr.sq_psn = attr.rq_psn = FIRST_PSN
        attr.qp_access_flags = REMOTE_ACCESS
        attr.max_rd_atomic = attr.max_dest_rd_atomic = 4
        attr.min_rnr_timer = RNR_TIMER
        attr.timeout = timeout
        attr.retry_cnt = attr.rnr_retry = 7
        self.qp.to_rts(attr)

    def fill(self):
        self.mr.write(os.urandom(self.size), self.size)

    def memory(self):
        return self.mr.read(self.size, 0)

    def post_receive(self):
        self.qp.post_recv(RecvWR(num_sge=1, sg=[SGE(self.mr.buf, self.size, self.mr.lkey)]))

    def post(self, opcode, length, peer):
        request = SendWR(opcode=opcode, num_sge=1, sg=[SGE(self.mr.buf, length, self.mr.lkey)])
        request.set_wr_rdma(peer.mr.rkey, peer.mr.buf)
        self.qp.post_send(request)

    def expect_success(self):
        (completion,) = wait_for(lambda: self.cq.poll(1)[1], "a completion")
        assert completion.status == enums.IBV_WC_SUCCESS, f"status {completion.status}"
        return completion
