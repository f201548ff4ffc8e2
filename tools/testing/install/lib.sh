# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the installation tests source. They run outside any guest.

# shellcheck source=tools/vm/common.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../../vm/common.sh"

passed=0 failed=0

# check NAME COMMAND...: one result, as a kselftest gives it. COMMAND runs under `set -e`.
check() {
	local name=$1 output started=$SECONDS
	shift
	[[ $name == *"${FERRULE_CHECKS-}"* ]] || return 0
	output=$(
		exec 2>&1 </dev/null
		set -eE -o pipefail
		trap 'echo "${BASH_SOURCE[0]}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
		"$@"
	)
	# shellcheck disable=SC2181 # As a condition, the command would not stop at an error.
	if (($? == 0)); then
		echo "# ok $((++passed + failed)) $name ($((SECONDS - started)) s)"
	else
		tail -n 60 <<<"$output" | sed 's/^/# # /'
		echo "# not ok $((passed + ++failed)) $name"
	fi
}

# says STATUS TEXT... -- COMMAND...: the command exits with STATUS, and prints every TEXT.
says() {
	local wanted=$1 texts=() text output status=0
	shift
	while [[ $1 != -- ]]; do
		texts+=("$1")
		shift
	done
	output=$("${@:2}" 2>&1) || status=$?
	echo "$output"
	((status == wanted))
	for text in "${texts[@]}"; do
		[[ $output == *"$text"* ]] || die "it did not say: $text"
	done
}

finish() {
	echo "$passed passed, $failed failed"
	((passed && !failed))
}
