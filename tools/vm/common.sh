# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Settings, cache layout and helpers shared by the scripts that use the build root.

KERNEL_SERIES=7.3
DEBIAN_SUITE=trixie
DEBIAN_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

VM_TOOLS=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
CHECKOUT=$(realpath "$VM_TOOLS/../..")

FERRULE_CACHE=$(realpath -m "${FERRULE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ferrule}")
export FERRULE_CACHE
BUILD_ROOT=$FERRULE_CACHE/root
# These have the same paths on the host, in the build root and in a guest.
BUILDS=$FERRULE_CACHE/build
RUNS=$FERRULE_CACHE/runs
KERNELS=$BUILDS/kernel
CHECKOUT_BUILDS=$BUILDS/checkout-$(printf %s "$CHECKOUT" | sha256sum | cut -c-12)
# As the build root sees it.
KERNEL_SOURCE=/usr/src/linux-source-$KERNEL_SERIES
SETUP_STAMPS=/var/lib/ferrule

# Debian's configuration asks for BTF, which needs a vmlinux with debug information.
NO_MODULE_BTF=CONFIG_DEBUG_INFO_BTF_MODULES=
PLAIN_CHARACTERS='ASCII letters, digits and "._+-@"'

say() {
	printf 'ferrule: %s\n' "$*" >&2
}

die() {
	say "$@"
	exit 1
}

# Kbuild hands paths to make and the shell unquoted.
is_plain_path() {
	local LC_ALL=C
	[[ $1 != *[!A-Za-z0-9/._+@-]* ]]
}

# The host's system folders would hide the build root's own.
is_shareable() {
	case $1/ in
	/usr/local/?* | /usr/src/?*) return 0 ;;
	// | /var/ | /var/lib/ | /usr/* | /etc/* | /proc/* | /sys/* | /dev/* | /run/*) return 1 ;;
	esac
}

# Call it before become_root, so that the folders above the cache stay the user's.
make_cache() {
	if ! is_plain_path "$FERRULE_CACHE" || ! is_shareable "$FERRULE_CACHE"; then
		die "cannot build in ${FERRULE_CACHE@Q}. Set FERRULE_CACHE to a folder outside the system's," \
			"with a path of $PLAIN_CHARACTERS, such as /var/tmp/ferrule"
	fi
	mkdir -p "$FERRULE_CACHE"
}

# Restarts the calling script under sudo. Pass it the script's arguments.
become_root() {
	((EUID == 0)) && return
	command -v sudo >/dev/null ||
		die "the build root needs root for chroot and mount: run as root, or install sudo"
	local name settings=()
	for name in $(forwarded_variables); do
		settings+=("$name=${!name}")
	done
	exec sudo -p "ferrule: the build root needs root for chroot and mount. Password for %p: " \
		env "${settings[@]}" "$BASH" "$0" "$@"
}

# Names the environment variables that follow a command into the build root.
forwarded_variables() {
	compgen -e | grep -E '^(FERRULE_.*|PROPTEST_.*|PIP_INDEX_URL|TERM)$|_(proxy|PROXY)$'
}

# Holds the lock file $1 until the shell exits or closes $LOCK_FD.
lock() {
	mkdir -p "$(dirname "$1")"
	exec {LOCK_FD}>"$1"
	flock -n "$LOCK_FD" && return
	say "waiting for another process that holds $1"
	flock "$LOCK_FD"
}

# step TITLE LOG COMMAND...: runs a long command, showing its output only if it fails.
step() {
	local title=$1 log=$2 started=$SECONDS ticker status=0
	shift 2
	say "$title"
	(
		trap 'kill "$!"; exit' TERM
		while kill -0 $$ 2>/dev/null; do
			sleep 30 >/dev/null 2>&1 &
			wait
			say "  $((SECONDS - started)) s: $(tail -n 1 "$log" | cut -c-90)"
		done
	) &
	ticker=$!
	"$@" >"$log" 2>&1 </dev/null || status=$?
	kill "$ticker"
	wait "$ticker" || true
	((status == 0)) && return
	tail -n 30 "$log" >&2
	die "failed: $title (the whole log is $log)"
}

# copy_sources FOLDER PATH...: copies those parts of the checkout, without what a build left there.
copy_sources() {
	tar -C "$CHECKOUT" -c --exclude=.git --no-wildcards-match-slash \
		--exclude-from=<(sed 's|^/|./|; s|/$||' "$CHECKOUT/.gitignore") "${@:2}" | (cd "$1" && tar -x)
}

# A stamp file records the inputs from which something was last made.
is_current() {
	[[ -f $1 && $(<"$1") == "$2" ]]
}

# Restarts the calling script in an up-to-date build root. Pass it the script's arguments.
move_to_build_root() {
	[[ ${IN_BUILD_ROOT-} ]] && return
	"$VM_TOOLS/setup"
	exec "$VM_TOOLS/enter" "$(realpath "$0")" "$@"
}
