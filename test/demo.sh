#!/usr/bin/env bash
# Boots a lab, installs Kubernetes on it with spray, and reaches a pod through a Service.
set -euo pipefail
cd "$(dirname "$0")/.."

say() { printf '\n== %s\n' "$*"; }

if [[ $(uname -s) != Linux ]] || ! command -v apt-get >/dev/null; then
	echo "The demo needs Debian or Ubuntu: its hosts are containers that the lab builds with apt." >&2
	exit 1
fi

cat <<'TEXT'
The demo boots three hosts on this machine, as containers on a network of their
own, and installs Kubernetes on them with spray.

It needs root, for namespaces, mounts and cgroups. It installs with apt-get those
of runc, mmdebstrap, iproute2, openssh-client, util-linux and mount that are
missing. It builds Kubernetes and the hosts' image into root's ~/.cache, which
takes long the first time, and keeps the hosts' disks in /var/lib/spray-lab.
TEXT

root=()
if ((EUID != 0)); then
	if ! command -v sudo >/dev/null; then
		echo "There is no sudo here: run \`make demo\` as root." >&2
		exit 1
	fi
	# The lab builds with the caller's Go, which sudo's PATH may lack.
	root=(sudo env "PATH=$PATH")
fi
lab() { "${root[@]}" env LAB_DIR="$PWD/.lab" LAB_NAME=demo bin/lab "$@"; }
kubectl() { lab run -- kubectl --kubeconfig .lab/demo/kubeconfig "$@"; }
shown="${root:+sudo }bin/lab"

say "Booting one control plane and two workers"
lab down
lab up --control-planes 1 --workers 2
trap 'printf "\nTake the lab down with:\n  %s down --name demo\n" "$shown"' EXIT

say "spray cluster"
lab run -- spray cluster
lab run -- env KUBECONFIG=.lab/demo/kubeconfig spray kubeconfig --merge
kubectl get nodes

say "Starting a pod behind the Service hello, and calling it from a second pod"
image=docker.io/lab/probe:1
kubectl create deployment hello --image "$image" --port 8080
kubectl expose deployment hello --port 80 --target-port 8080
kubectl rollout status deployment hello --timeout 3m
# A Job tries again, which covers the moment in which the Service's rules reach every host.
kubectl create --filename - <<YAML
apiVersion: batch/v1
kind: Job
metadata: {name: call}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - {name: call, image: "$image", args: [get, "http://hello/"]}
YAML
kubectl wait job call --for condition=Complete --timeout 3m
answer=$(kubectl logs job/call)
if [[ $answer != hello-* ]]; then
	echo "http://hello/ should answer with the name of its pod, but said: $answer" >&2
	exit 1
fi
echo "http://hello/ was answered by the pod $answer"

say "The cluster is up. To go on:"
cat <<TEXT
  $shown run --name demo -- spray status
  $shown run --name demo -- kubectl --kubeconfig .lab/demo/kubeconfig get pods -A
  $shown add --name demo worker3
  $shown run --name demo -- spray scale
TEXT
