#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A hand-made peer sends what a real one would not.
source lib/test.sh

require create_network "$OURS"
require split_trains
check "bad packets are dropped and counted, and bad requests get their NAKs" \
	on b python3 -m unittest wire.test_responder
finish
