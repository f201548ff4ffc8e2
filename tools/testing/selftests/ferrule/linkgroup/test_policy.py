# SPDX-License-Identifier: GPL-2.0
"""What stays on TCP, and the `ferrule` command."""

import json
import os
import socket
import struct
import tempfile
from pathlib import Path

from .hosts import KIB, A, B, Case, wait_until

NOBODY = 65534


def forget_groups():
    """Groups with no link end after the time-out."""
    for host in A, B:
        host.run("ferrule set --timeout 1")
    for address in A.address, A.second_address:
        A.run(f"ferrule endpoint del {address}")
    wait_until(lambda: not A.show()["groups"] and not B.show()["groups"], "the groups to end")
    for address in A.address, A.second_address:
        A.run(f"ferrule endpoint add {address}")
    for host in A, B:
        host.run("ferrule set --timeout 600")


class StaysOnTcp(Case):
    def test_a_server_that_has_not_opted_in(self):
        self.assert_stays_on_tcp(*self.connect(self.listener(opt_in=False)), A, "not-offered")

    def test_a_client_that_has_not_opted_in(self):
        self.moved_pair()
        pair = self.connect(self.listener(), A.socket(opt_in=False))
        self.assert_stays_on_tcp(*pair, B, "peer-refused")

    def test_an_address_that_is_not_an_endpoint(self):
        self.moved_pair()
        address = f"192.0.2.99/24 dev {B.netdevs[0]}"
        self.change(B, f"ip address add {address}", f"ip address del {address}")
        pair = self.connect(self.listener("192.0.2.99"))
        self.assert_stays_on_tcp(*pair, B, "no-endpoint")
        self.assert_stays_on_tcp(*pair, A, "peer-unreachable")
        self.assertIn("on TCP: its local address is not an endpoint", B.run("ferrule show"))

    def test_loopback(self):
        self.assert_stays_on_tcp(*self.connect(self.listener(A.address, host=A)), A, "loopback")

    def test_zerocopy(self):
        client = A.socket()
        client.setsockopt(socket.SOL_SOCKET, 60, 1)
        self.assert_stays_on_tcp(*self.connect(self.listener(), client), A, "unsupported")


class Protected(Case):
    """The group exists before the protection does, so only the check keeps bytes off it."""

    def setUp(self):
        self.moved_pair()

    def test_ipsec(self):
        for host in A, B:
            self.addCleanup(host.run, "ip xfrm state flush")
            self.addCleanup(host.run, "ip xfrm policy flush")
            for spi, source, target in (256, A, B), (257, B, A):
                ends = f"src {source.address} dst {target.address}"
                host.run(f"ip xfrm state add {ends} proto esp spi {spi} enc cbc(aes) 0x{'5a' * 16}")
                way = "out" if source is host else "in"
                host.run(f"ip xfrm policy add {ends} proto tcp dir {way} tmpl proto esp")
        pair = self.connect(self.listener())
        for host in A, B:
            self.assert_stays_on_tcp(*pair, host, "ipsec")

    def test_a_tunnel(self):
        for host, peer in (A, B), (B, A):
            ends = f"local {host.second_address} remote {peer.second_address}"
            self.change(host, f"ip link add tunnel up type ipip {ends}", "ip link del tunnel")
            host.run(f"ip route add {peer.address} dev tunnel src {host.address} table 7")
            self.change(host, "ip rule add ipproto tcp table 7", "ip rule del ipproto tcp table 7")
        pair = self.connect(self.listener())
        for host in A, B:
            self.assert_stays_on_tcp(*pair, host, "tunnel")

    def test_tcp_md5(self):
        listener, client = self.listener(), A.socket()
        for sock, peer in (listener, A), (client, B):
            address = struct.pack("H2x4s120x", socket.AF_INET, socket.inet_aton(peer.address))
            sock.setsockopt(
                socket.SOL_TCP, socket.TCP_MD5SIG, address + struct.pack("2xH4x80s", 3, b"key")
            )
        self.assert_stays_on_tcp(*self.connect(listener, client), B, "signed")

    def test_the_firewall_still_refuses(self):
        listener = self.listener()
        rule = f"tcp dport {listener.getsockname()[1]} reject with tcp reset"
        B.run(
            "nft -f -",
            input=f"table ip t {{ chain c {{ type filter hook input priority 0; {rule}; }}; }}",
        )
        self.addCleanup(B.run, "nft flush ruleset")
        self.assertRaises(ConnectionRefusedError, self.connect, listener)


class Keys(Case):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        forget_groups()

    def test_only_the_same_key_makes_a_group(self):
        key, copy = self.folder / "key", self.folder / "copy"
        A.run(f"ferrule key generate {key}")
        self.assertEqual(key.stat().st_mode & 0o777, 0o600)
        self.change(B, f"ferrule key set {key}", "ferrule key clear")
        self.assertNotIn(key.read_text().strip(), B.run("ferrule show --json"))
        client, server = self.connect(self.listener())
        self.assert_stays_on_tcp(client, server, A, "key-mismatch")
        self.assertEqual(B.show()["groups"], [])

        copy.write_text(key.read_text().upper(), encoding="utf-8-sig", newline="\r\n")
        self.change(A, f"ferrule key set {copy}", "ferrule key clear")
        self.assert_carries_on_rdma(*self.moved_pair(), 100 * KIB)


class Command(Case):
    def assert_refused(self, words, command, **options):
        done = A.attempt("ferrule", *command.split(), **options)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn(words, done.stderr)

    def test_bad_input_is_explained(self):
        self.assert_refused(
            "no interface in this network namespace has", f"endpoint add {B.address}"
        )
        self.assert_refused("cannot be a wildcard, loopback", "endpoint add 127.0.0.1")
        self.assert_refused("invalid IP address", "endpoint add 192.0.2")
        self.assert_refused("is not an endpoint", "endpoint del 192.0.2.77")
        self.assert_refused("no such link", "link drain 99999")
        self.assert_refused("from 1 to 3600 seconds", "set --timeout 0")
        self.assert_refused("64 hexadecimal digits", "key set /etc/passwd")
        self.assert_refused("File exists", "key generate /etc/passwd")
        self.assertEqual(A.attempt("ferrule", "run", "no-such-program").returncode, 127)

    def test_only_changes_need_privilege(self):
        for change in f"endpoint del {A.address}", "set --timeout 5", "key clear", "link drain 1":
            self.assert_refused("CAP_NET_ADMIN", change, user=NOBODY)
        self.assertIn(f"endpoint {A.address} on rdma_a", A.run("ferrule show", user=NOBODY))

    def test_run_execs_the_program_with_its_arguments(self):
        program = A.start(
            "ferrule", "run", "sh", "-c", 'echo $$ "$@"; exit 3', "sh", "--help", "a b"
        )
        self.assertEqual(program.communicate()[0], f"{program.pid} --help a b\n")
        self.assertEqual(program.returncode, 3)

    def test_show_lists_more_connections_than_fit_in_one_message(self):
        listener = self.listener()
        ports = {self.connect(listener)[0].getsockname()[1] for _ in range(400)}
        listed = [connection["local-port"] for connection in A.show()["connections"]]
        self.assertEqual(sorted(listed), sorted(ports))

    def test_drain_and_monitor(self):
        forget_groups()
        client, server = self.moved_pair()
        drained, other = A.wait_for_links(2)
        monitor = self.enterContext(A.start("ferrule", "monitor", "--json"))
        self.addCleanup(monitor.kill)
        os.set_blocking(monitor.stdout.fileno(), False)

        def drain_is_announced():
            A.run(f"ferrule link drain {drained['link']}")
            return monitor.stdout.buffer.readline()

        event = json.loads(wait_until(drain_is_announced))
        self.assertEqual(
            (event["event"], event["link"], event["state"]), ("link", drained["link"], "drained")
        )
        B.wait_for_links(1)
        before = {link["link"]: link for link in A.show()["links"]}
        self.assert_carries_on_rdma(client, server, 500 * KIB)
        self.assert_carries_on_rdma(server, client, 500 * KIB)
        after = {link["link"]: link for link in A.show()["links"]}
        for counter in "rdma-sent", "rdma-received":
            self.assertGreaterEqual(
                after[other["link"]][counter] - before[other["link"]][counter], 500 * KIB
            )
        A.run(f"ferrule link resume {drained['link']}")
        B.wait_for_links(2)


class PlainPeer(Case):
    def test_a_host_without_link_groups_sees_only_the_programs_bytes(self):
        forget_groups()
        for address in B.address, B.second_address:
            self.change(B, f"ferrule endpoint del {address}", f"ferrule endpoint add {address}")
        client, server = self.connect(self.listener(opt_in=False))
        self.assert_stays_on_tcp(client, server, A, "peer-unreachable")
        client.close()
        self.assertEqual(server.recv(1), b"")
