# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Debian's headers come without Rust metadata. The same source, configuration
# and compilers give it again, with the same symbol names. Needs tools/vm/common.sh.

# config_value HEADERS OPTION
config_value() {
	sed -nE "s/^CONFIG_$2=\"?([^\"]*)\"?\$/\1/p" "$1/.config"
}

release_of() {
	sed -nE 's/^#define UTS_RELEASE "(.*)"$/\1/p' "$1/include/generated/utsrelease.h"
}

# make_rust_metadata HEADERS SOURCE FOLDER
# Modules then build in FOLDER/tree, given the arguments in FOLDER/make-flags.
make_rust_metadata() {
	local headers=$1 source=$2 folder=$3 release compiler
	release=$(release_of "$headers")
	compiler=$(config_value "$headers" CC_VERSION_TEXT)
	local flags=("CC=${compiler%% *}" "KERNELRELEASE=$release")
	mkdir -p "$folder/tree"
	cp "$headers/.config" "$folder/tree/"
	# Without the first target, Kconfig would answer a missing tool by quietly turning Rust off.
	step "making Rust metadata for Linux $release (about 2 minutes)" "$folder/build.log" \
		env -u MAKEFLAGS make -C "$source" O="$folder/tree" -j "$(nproc)" "${flags[@]}" \
		rustavailable olddefconfig modules_prepare
	cp "$headers/Module.symvers" "$folder/tree/"
	echo "${flags[*]}" >"$folder/make-flags"
}
