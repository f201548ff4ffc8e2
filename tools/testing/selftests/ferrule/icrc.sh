#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# scapy agrees with the ICRC of every packet that we send, and rxe accepts them.
source lib/test.sh

require create_network "$OURS" rxe
require split_trains
check "SEND, WRITE and READ of awkward sizes, over IPv4 and IPv6" on b python3 -m unittest wire.test_icrc
finish
