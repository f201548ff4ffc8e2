# SPDX-License-Identifier: GPL-2.0
"""Runs rdma-core's suite, and prints `pass`, `skip` or `fail` and the name of each test.

usage: pyverbs_outcomes.py FOLDER --dev DEVICE --gid INDEX
"""

import gc
import importlib
import os
import signal
import sys
import unittest
from pathlib import Path

FILE_SECONDS = 200 * int(os.environ["FERRULE_SLOWNESS"])


class Outcomes(unittest.TextTestResult):
    def startTest(self, test):
        super().startTest(test)
        self.passed = False
        self.faults = len(self.errors + self.failures)

    def addSuccess(self, test):
        self.passed = True

    def stopTest(self, test):
        super().stopTest(test)
        failed = len(self.errors + self.failures) > self.faults
        print("fail" if failed else "pass" if self.passed else "skip", test.id(), flush=True)


def run_file(module):
    """pyverbs may crash when its garbage is collected, so each file has a process that keeps it."""
    if child := os.fork():
        if os.waitpid(child, 0)[1]:
            print("fail", module.__name__, flush=True)
        return
    gc.disable()
    signal.alarm(FILE_SECONDS)
    tests = unittest.defaultTestLoader.loadTestsFromModule(module)
    result = unittest.TextTestRunner(resultclass=Outcomes, verbosity=0).run(tests)
    # A fault in a class's set-up belongs to no test, so the file gets the blame.
    os._exit(any(not isinstance(test, unittest.TestCase) for test, _ in result.errors))


folder = Path(sys.argv.pop(1))
sys.path[:0] = [str(folder), str(folder.parent)]
importlib.import_module("args_parser").parser.parse_args()
for file in sorted(folder.glob("test_*.py")):
    run_file(importlib.import_module(f"{folder.name}.{file.stem}"))
