#!/bin/sh
# The four jobs of a pipeline for the inventory beside this script.
set -eu
cd "$(dirname "$0")"

# Make known_hosts once, with ssh-keyscan, and commit it.
export ANSIBLE_SSH_COMMON_ARGS="-o UserKnownHostsFile=known_hosts -o StrictHostKeyChecking=yes"

case ${1:-} in
check)
	spray check --strict
	;;
plan)
	spray cluster --dry-run --save-plan change.plan
	;;
apply)
	spray cluster --plan change.plan
	;;
drift)
	spray status
	spray cluster --dry-run --exit-code
	;;
*)
	echo "usage: $0 check|plan|apply|drift" >&2
	exit 2
	;;
esac
