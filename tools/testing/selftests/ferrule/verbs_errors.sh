#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Bad work requests, bad receives, and requests that the responder refuses.
source lib/test.sh

check_verbs local_errors receive_errors remote_errors
finish
