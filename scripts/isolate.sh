#!/usr/bin/env bash
# Runs COMMAND where it can reach no cloud, no metadata server and no desktop
# keyring: in a new network namespace that has only loopback. A new process
# namespace ends any process that it leaves running.
set -euo pipefail

fail() {
	printf 'isolate.sh: %s\nhint: %s\n' "$1" "$2" >&2
	exit 1
}

(($#)) || fail "no command" "usage: scripts/isolate.sh COMMAND [ARG...]"
[[ $(uname -s) == Linux ]] || fail "network namespaces need Linux" "run this in a Linux virtual machine"

PATH=$PATH:/usr/sbin:/sbin
for program in unshare mount ip; do
	command -v "$program" >/dev/null || fail "$program is not on PATH" "run: scripts/tools.sh system"
done

unshare=(unshare --net --pid --fork --kill-child --mount-proc)
((EUID == 0)) || unshare+=(--map-current-user --keep-caps)
error=$("${unshare[@]}" ip link set lo up 2>&1) ||
	fail "cannot make namespaces: $error" \
		"run as root, or allow unprivileged user namespaces (sysctl user.max_user_namespaces, and on Ubuntu kernel.apparmor_restrict_unprivileged_userns)"

unset "${!AWS_@}" "${!GOOGLE_@}" "${!GCE_@}" "${!CLOUDSDK_@}" "${!KUBE@}" \
	{HTTP,HTTPS,ALL,NO}_PROXY {http,https,all,no}_proxy DBUS_SESSION_BUS_ADDRESS SSH_AUTH_SOCK

# The shell remains process 1, to reap orphans. The desktop's session bus is
# a file under /run/user, which a network namespace does not hide.
# shellcheck disable=SC2016
exec "${unshare[@]}" bash -ec '
	ip link set lo up
	[[ ! -d /run/user ]] || mount --no-mtab -t tmpfs tmpfs /run/user
	"$@"
	exit' isolate.sh "$@"
