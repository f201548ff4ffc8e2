#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Connections through rdma_cm, with verified SEND, READ and WRITE, on every path.
source lib/test.sh

check_path() {
	check "rping, $1" rping_works "$(load 20 3)" 12288
}

for_each_path check_path
finish
