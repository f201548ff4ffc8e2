# SPDX-License-Identifier: GPL-2.0
"""Tests that look at packets. They run on host `b` of lib/network.sh."""
