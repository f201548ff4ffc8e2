#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# QP states, retries, completion events and asynchronous events.
# Also runs on the debug kernel.
source lib/test.sh

check_verbs states retries notification events
finish
