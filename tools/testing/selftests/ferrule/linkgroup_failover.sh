#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Link groups: losing ports, links, devices and namespaces.
source lib/test.sh
source lib/linkgroup.sh

over_rxe() {
	create_link_groups rxe
	cases sockets.Endings.test_half_close failover.Links.test_each_port_goes_down_and_up_under_load
}

require create_link_groups "$OURS"
if [[ $FERRULE_KERNEL == debug && -z ${FERRULE_SOAK-} ]]; then
	# In one process, since starting Python takes that kernel longer than most cases do.
	check "short connections, port flaps, and losing every link" cases \
		sockets.Data.test_many_short_connections_each_get_their_own_bytes \
		failover.Links.test_each_port_goes_down_and_up_under_load \
		failover.TimeOuts.test_with_no_link_blocked_callers_are_reset
	finish
fi
check "striping, port flaps and silent loss" cases failover.Links
check "devices that go and return" cases failover.Devices
check "half-close, close, exit and reset" cases sockets.Endings
check "time-outs end in resets" cases failover.TimeOuts
check "deleting a namespace" cases failover.Namespaces
[[ $FERRULE_KERNEL == debug ]] || FERRULE_FLAPS=1 check "port flaps over rxe" over_rxe
finish
