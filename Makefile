# SPDX-License-Identifier: GPL-2.0

# Debian's kernel headers, or a prepared tree with Rust enabled.
KDIR ?= /lib/modules/$(shell uname -r)/build

.PHONY: modules modules_install clean rust-analyzer deb doc demo test soak bench fuzz lint format help

modules modules_install clean rust-analyzer:
	+@tools/kbuild/run "$$KDIR" $@

deb:
	@tools/deb/build .

doc:
	@Documentation/build

demo:
	@tools/vm/run tools/bench/demo

# The shell reads these from the environment, so that it never parses them as code.
export KDIR TESTS KERNEL ROWS MODE TARGETS DURATION

test:
	@set -f; tools/testing/selftests/ferrule/run $${KERNEL:+--kernel "$$KERNEL"} $$TESTS

soak:
	@FERRULE_SOAK=1 tools/testing/selftests/ferrule/run linkgroup_failover
	@FERRULE_LINK_TYPE=rxe tools/testing/selftests/ferrule/run linkgroup_sockets linkgroup_failover
	@FERRULE_SOAK=1 tools/testing/selftests/ferrule/run --kernel debug linkgroup_failover two_guests
	@FERRULE_SOAK=1 tools/testing/selftests/ferrule/run storm storage_removal network_teardown
	@FERRULE_SOAK=1 tools/testing/selftests/ferrule/run --kernel debug storm
	@tools/testing/install/odd-clone
	@tools/testing/install/clean-root
	@FERRULE_SOAK=1 tools/testing/selftests/ferrule/run load rxe_scripts
	@FERRULE_SOAK=1 FERRULE_GUEST_MEMORY=12G tools/testing/selftests/ferrule/run advertised_limits

bench:
	@set -f; tools/bench/run $${MODE:+--mode "$$MODE"} $$ROWS

fuzz:
	@set -f; tools/sim/fuzz/run $${DURATION:+--seconds "$$DURATION"} $$TARGETS

lint:
	@.ci/lint

format:
	@.ci/lint --format

help:
	@echo 'Against the kernel tree in KDIR:'
	@echo '  modules (default), modules_install, clean, rust-analyzer'
	@echo 'In a QEMU guest, after setting everything up:'
	@echo '  demo    rping and ib_write_bw between two namespaces, beside rxe'
	@echo '  test    every test, or TESTS="name ..." [KERNEL=stock|debug]'
	@echo '  soak    the long repetitions that `test` leaves out'
	@echo '  bench   every benchmark, or ROWS="name ..." [MODE=count|wall]'
	@echo 'In the build root:'
	@echo '  deb     the Debian packages: the modules for DKMS, and the command'
	@echo '  doc     the manual and the Rust API, in Documentation/output'
	@echo '  fuzz    every fuzz target, or TARGETS="name ..." [DURATION=seconds]'
	@echo '  lint    rustfmt, Clippy, shellcheck, ruff, mypy and `doc`'
	@echo '  format  rewrite the Rust and Python sources in the project style'
