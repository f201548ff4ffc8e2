# SPDX-License-Identifier: GPL-2.0
"""Unmodified programs under `ferrule run`."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

from .hosts import MIB, A, B, Case, pattern, wait_until

ADDRESSES = B.address, B.address6
FETCH = "import sys, urllib.request as u; sys.stdout.write(u.urlopen(sys.argv[1]).read().hex())"


def bytes_on_links(direction):
    return sum(link[f"rdma-{direction}"] for link in A.show()["links"])


class Programs(Case):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        for host in A, B:
            self.change(
                host,
                f"ferrule endpoint add {host.address6}",
                f"ferrule endpoint del {host.address6}",
            )
        for address in ADDRESSES:
            self.moved_pair(address)

    def serve(self, port, command):
        server = self.enterContext(
            B.start("ferrule", "run", *command.split(), stderr=subprocess.STDOUT)
        )
        self.addCleanup(server.terminate)
        wait_until(lambda: B.run(f"ss -Hlnt sport {port}"), command)

    def run_client(self, direction, *command):
        """Returns its output, and the bytes that the links carried meanwhile."""
        before = bytes_on_links(direction)
        done = A.attempt("ferrule", "run", *command, timeout=120)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout, bytes_on_links(direction) - before

    def test_iperf3(self):
        self.serve(5201, "iperf3 --server")
        for address, direction, options in (
            (B.address, "sent", ["-Z"]),
            (B.address6, "received", ["-R", "-P4"]),
        ):
            output, on_rdma = self.run_client(
                direction, "iperf3", "-Jc", address, "-n32M", *options
            )
            self.assertGreater(on_rdma, json.loads(output)["end"]["sum_received"]["bytes"] / 2)

    def test_nginx_with_sendfile_under_wrk_and_python(self):
        (self.folder / "file").write_bytes(pattern(0, MIB))
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; worker_processes 2; pid {self.folder}/pid; error_log stderr;
            events {{}}
            http {{ access_log off; sendfile on;
                    server {{ listen 8080; listen [::]:8080; root {self.folder}; }} }}
        """)
        self.serve(8080, f"nginx -c {self.folder}/nginx.conf")
        for host in B.address, f"[{B.address6}]":
            self.download(f"http://{host}:8080/file")

    def download(self, url):
        output, on_rdma = self.run_client("received", "wrk", "-c8", "-d3", "--timeout=60", url)
        self.assertNotRegex(output, "Socket errors|Non-2xx")
        self.assertGreater(on_rdma, int(re.search(r"(\d+) requests in", output)[1]) * MIB / 2)

        # The whole file may be in TCP's buffers before an offer is answered.
        def fetch_moves():
            output, on_rdma = self.run_client("received", "python3", "-c", FETCH, url)
            self.assertTrue(bytes.fromhex(output) == pattern(0, MIB))
            return on_rdma > 4096

        wait_until(fetch_moves, "a download on RDMA")

    def test_valkey(self):
        self.serve(6379, f"valkey-server --protected-mode no --dir {self.folder}")
        options = "-c", "10", "-n", "1000", "-d", "1000", "-t", "set,get", "-q"
        for address in ADDRESSES:
            _, on_rdma = self.run_client("received", "valkey-benchmark", "-h", address, *options)
            self.assertGreater(on_rdma, 500 * 1000)
            output, _ = self.run_client(
                "received", "valkey-cli", "-h", address, "strlen", "key:__rand_int__"
            )
            self.assertEqual(output, "1000\n")
