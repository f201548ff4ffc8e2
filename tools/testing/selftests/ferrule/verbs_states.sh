#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# QP states, retries, completion events and asynchronous events.
source lib/test.sh

check_verbs states retries notification events
finish
