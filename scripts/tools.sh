#!/usr/bin/env bash
# Installs the pinned tools of each GROUP into .tools/GROUP.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

usage() {
	cat >&2 <<-EOF
		usage: scripts/tools.sh GROUP...
		  lab            API server, etcd, kubectl, Helm, Terraform, OpenTofu and providers
		  peers          the AWS CLI and gcloud, to compare with
		  authenticator  aws-iam-authenticator, to compare with; built from source
		  powershell     PowerShell, to run the commands that hints give on Windows
		  ssm            AWS's session-manager-plugin; built from source
		  lint           golangci-lint
		  actionlint     the checker of GitHub workflows
		  dist           GoReleaser
		  system         Debian packages; installed only as root with CI=true
		  wine           Wine and a C compiler for Windows, from Debian in the same way
	EOF
	exit 2
}

fail() {
	printf 'tools.sh: %s\nhint: %s\n' "$1" "$2" >&2
	exit 1
}

# conda_group GROUP NAME=VERSION...
conda_group() {
	local prefix=$root/.tools/$1 missing=() pin verb=create
	shift
	for pin; do
		compgen -G "$prefix/conda-meta/${pin/=/-}-*.json" >/dev/null || missing+=("$pin")
	done
	((${#missing[@]})) || return 0

	command -v micromamba >/dev/null ||
		fail "missing from $prefix: ${missing[*]}" "put micromamba on PATH, and this script installs them from conda-forge"
	[[ -d $prefix/conda-meta ]] && verb=install
	echo "tools.sh: installing ${missing[*]}" >&2
	micromamba "$verb" --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$@" ||
		fail "micromamba could not install ${missing[*]}" "conda-forge may have no build for $(uname -sm)"
}

# conda-forge's package of this name is too old to accept regional tokens.
authenticator() {
	local module=sigs.k8s.io/aws-iam-authenticator version=v0.7.20
	local binary=$root/.tools/authenticator/bin/aws-iam-authenticator source
	command -v go >/dev/null || fail "go is not on PATH" "install Go, which builds aws-iam-authenticator"
	[[ -x $binary && $(cat "$binary.version" 2>/dev/null) == "$version" ]] && return 0

	echo "tools.sh: building $module $version, which takes a few minutes" >&2
	# Its go.mod has a replace directive, so `go install` refuses it.
	source=$(go -C / mod download -json "$module@$version" | sed -n 's/^\t"Dir": "\(.*\)",$/\1/p')
	GOWORK=off CGO_ENABLED=0 go -C "$source" build -buildvcs=false -trimpath -ldflags '-s -w' -o "$binary" ./cmd/aws-iam-authenticator
	echo "$version" >"$binary.version"
}

# conda-forge's package is too old to take the session's token from a variable.
ssm() {
	echo "tools.sh: building session-manager-plugin" >&2
	GOWORK=off CGO_ENABLED=0 go -C "$root/e2e/ssmlab/plugin" build -ldflags '-s -w' -o "$root/.tools/ssm/bin/session-manager-plugin" \
		github.com/aws/session-manager-plugin/src/sessionmanagerplugin-main
}

# debian_packages PROGRAM:PACKAGE...
debian_packages() {
	local missing=() need
	for need; do
		PATH=$PATH:/usr/sbin:/sbin command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
	done
	((${#missing[@]})) || return 0

	[[ ${CI:-} == true && $EUID == 0 ]] ||
		fail "missing system packages: ${missing[*]}" "on Debian or Ubuntu, run: sudo apt-get install ${missing[*]}"
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

(($#)) || usage
for group; do
	case $group in
	lab)
		conda_group lab kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 \
			kubernetes-helm=4.2.0 opentofu=1.11.5 terraform=1.15.5 \
			terraform-provider-kubernetes=3.1.0 terraform-provider-helm=3.1.2
		;;
	peers) conda_group peers awscli=2.36.47 google-cloud-sdk=588.0.0 ;;
	powershell) conda_group powershell powershell=7.6.6 ;;
	lint) conda_group lint golangci-lint=2.12.2 ;;
	actionlint) conda_group actionlint actionlint=1.7.12 ;;
	dist) conda_group dist goreleaser=2.11.2 ;;
	authenticator) authenticator ;;
	ssm) ssm ;;
	system)
		debian_packages unshare:util-linux mount:mount ip:iproute2 git:git dpkg-deb:dpkg bsdtar:libarchive-tools \
			sshd:openssh-server ssh:openssh-client dbus-daemon:dbus gnome-keyring-daemon:gnome-keyring
		;;
	wine) debian_packages wine:wine /usr/lib/wine/wine64:wine64 x86_64-w64-mingw32-gcc:gcc-mingw-w64-x86-64-win32 ;;
	*) usage ;;
	esac
done
