# What run.sh does on the hosts.
export KUBECONFIG=/etc/kubernetes/admin.conf DEBIAN_FRONTEND=noninteractive
bin=/usr/local/bin
pods=10.244.0.0/16
token=abcdef.0123456789abcdef
certificate_key=$(printf '%064d' 1)
# The lab's hosts are containers, and its CoreDNS is newer than kubeadm knows.
lenient=--ignore-preflight-errors=SystemVerification,NumCPU,CoreDNSUnsupportedPlugins,CoreDNSMigration

# together COMMAND... runs each of these command lines at once.
together() {
	local jobs=() line job
	for line; do
		eval "$line" &
		jobs+=($!)
	done
	for job in "${jobs[@]}"; do wait "$job"; done
}

# program PATH URL
program() {
	curl -fsSL -o "$1.part" "$2"
	chmod 755 "$1.part"
	mv "$1.part" "$1"
}

# kube NAME [SUFFIX]
kube() { program "$bin/$1${2-}" "$MIRROR/dl.k8s.io/release/v$KUBE/bin/linux/$ARCH/$1"; }

# unpack DIRECTORY REPOSITORY VERSION FILE
unpack() {
	mkdir -p "$1"
	curl -fsSL -o "/tmp/$4" "$MIRROR/github.com/$2/releases/download/v$3/$4"
	tar -xf "/tmp/$4" -C "$1"
	rm "/tmp/$4"
}

start_containerd() {
	unpack /usr/local containerd/containerd "$CONTAINERD" "containerd-$CONTAINERD-linux-$ARCH.tar.gz"
	mkdir -p /etc/containerd/certs.d/_default
	echo "server = \"$REGISTRY\"" >/etc/containerd/certs.d/_default/hosts.toml
	cat >/etc/containerd/config.toml <<-END
		version = 3
		[plugins."io.containerd.cri.v1.runtime"]
		restrict_oom_score_adj = true
		containerd.runtimes.runc.options.SystemdCgroup = true
		[plugins."io.containerd.cri.v1.images"]
		registry.config_path = "/etc/containerd/certs.d"
		pinned_images.sandbox = "registry.k8s.io/pause:3.10"
	END
	cat >/etc/systemd/system/containerd.service <<-END
		[Service]
		Type=notify
		ExecStart=$bin/containerd
		Delegate=yes
		KillMode=process
		Restart=always
		[Install]
		WantedBy=multi-user.target
	END
	echo "runtime-endpoint: unix:///run/containerd/containerd.sock" >/etc/crictl.yaml
	systemctl enable --quiet --now containerd
}

prepare() {
	sysctl -qw net.ipv4.ip_forward=1
	together "apt-get -qq update && apt-get -qq install -y conntrack >/dev/null" start_containerd "kube kubeadm" "kube kubelet" "$@" \
		"program $bin/runc $MIRROR/github.com/opencontainers/runc/releases/download/v$RUNC/runc.$ARCH" \
		"unpack $bin kubernetes-sigs/cri-tools $CRICTL crictl-v$CRICTL-linux-$ARCH.tar.gz" \
		"unpack /opt/cni/bin containernetworking/plugins $CNI cni-plugins-linux-$ARCH-v$CNI.tgz"
	cat >/etc/systemd/system/kubelet.service <<-END
		[Service]
		EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
		ExecStart=$bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
			--kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \$KUBELET_KUBEADM_ARGS
		Restart=always
		RestartSec=10
		[Install]
		WantedBy=multi-user.target
	END
	systemctl enable --quiet kubelet
}

pull() { printf '%s\n' "$@" | xargs -n 1 -P 0 crictl --timeout 5m pull >/dev/null; }
router_image=docker.io/cloudnativelabs/kube-router:v$ROUTER
node_images=(registry.k8s.io/pause:3.10 "registry.k8s.io/kube-proxy:v$KUBE" "docker.io/flannel/flannel:v$FLANNEL" "$router_image")
plane_images=(registry.k8s.io/kube-{apiserver,controller-manager,scheduler}:v"$KUBE" "registry.k8s.io/etcd:$ETCD-0" "registry.k8s.io/coredns/coredns:v$COREDNS")

prepare_worker() {
	prepare
	pull "${node_images[@]}"
}

# The API servers encrypt Secrets and keep an audit log, as spray's do.
secure_api() {
	mkdir -p /etc/kubernetes/extra
	cat >/etc/kubernetes/extra/encryption.yaml <<-END
		apiVersion: apiserver.config.k8s.io/v1
		kind: EncryptionConfiguration
		resources:
		- resources: [secrets]
		  providers: [{secretbox: {keys: [{name: key, secret: $(printf '%032d' 1 | base64)}]}}, {identity: {}}]
	END
	cat >/etc/kubernetes/extra/audit.yaml <<-END
		apiVersion: audit.k8s.io/v1
		kind: Policy
		omitStages: [RequestReceived]
		rules:
		- {level: None, nonResourceURLs: ["/healthz*", "/livez*", "/readyz*", /version]}
		- level: None
		  resources: [{group: "", resources: [events]}, {group: events.k8s.io}, {group: coordination.k8s.io, resources: [leases]}]
		- level: Metadata
		  resources: [{group: "", resources: [secrets, configmaps, serviceaccounts/token]}, {group: authentication.k8s.io}]
		- {level: None, verbs: [get, list, watch], users: ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"]}
		- {level: None, verbs: [get, list, watch], userGroups: ["system:nodes", "system:serviceaccounts:kube-system"]}
		- {level: Metadata}
	END
}

prepare_control_plane() {
	secure_api
	prepare "kube kubectl"
	pull "${node_images[@]}" "${plane_images[@]}"
}

init() {
	cat >/etc/kubeadm.yaml <<-END
		apiVersion: kubeadm.k8s.io/v1beta4
		kind: InitConfiguration
		bootstrapTokens: [{token: $token}]
		certificateKey: "$certificate_key"
		---
		apiVersion: kubeadm.k8s.io/v1beta4
		kind: ClusterConfiguration
		kubernetesVersion: v$KUBE
		controlPlaneEndpoint: $FIRST:6443
		networking: {podSubnet: $pods}
		etcd: {local: {imageTag: $ETCD-0}}
		dns: {imageTag: v$COREDNS}
		apiServer:
		  extraArgs:
		  - {name: encryption-provider-config, value: /etc/kubernetes/extra/encryption.yaml}
		  - {name: audit-policy-file, value: /etc/kubernetes/extra/audit.yaml}
		  - {name: audit-log-path, value: /var/log/audit/api.log}
		  extraVolumes:
		  - {name: extra, hostPath: /etc/kubernetes/extra, mountPath: /etc/kubernetes/extra, readOnly: true}
		  - {name: audit, hostPath: /var/log/audit, mountPath: /var/log/audit, pathType: DirectoryOrCreate}
		---
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		evictionHard: {memory.available: 100Mi, nodefs.available: 500Mi, imagefs.available: 500Mi}
		imageGCHighThresholdPercent: 100
		---
		apiVersion: kubeproxy.config.k8s.io/v1alpha1
		kind: KubeProxyConfiguration
		conntrack: {maxPerCore: 0}
	END
	kubeadm init --config /etc/kubeadm.yaml --upload-certs "$lenient" >/dev/null
	attach
}

join() {
	kubeadm join "$FIRST:6443" --token $token --discovery-token-unsafe-skip-ca-verification "$lenient" "$@" >/dev/null
	attach
}
join_worker() { join; }
join_control_plane() { join --control-plane --certificate-key "$certificate_key"; }

# attach stands in for flannel's CNI plugin, which the lab lacks. It waits in the background.
attach() {
	cat >/run/attach.sh <<-'END'
		until [ -s /run/flannel/subnet.env ]; do sleep 0.2; done
		. /run/flannel/subnet.env
		mkdir -p /etc/cni/net.d
		printf '{"name": "cbr0", "cniVersion": "1.0.0", "plugins": [{"type": "bridge", "isDefaultGateway": true, "mtu": %s,
			"ipam": {"type": "host-local", "subnet": "%s.0/24"}}]}' "$FLANNEL_MTU" "${FLANNEL_SUBNET%.*}" >/etc/cni/net.d/10-flannel.conflist
	END
	systemd-run --quiet sh /run/attach.sh
}

add_network() {
	kubectl apply -f - >/dev/null <<END
{apiVersion: v1, kind: ServiceAccount, metadata: {name: flannel, namespace: kube-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: flannel}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: flannel, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: flannel, namespace: kube-system}
data: {net-conf.json: '{"Network": "$pods", "Backend": {"Type": "vxlan"}}'}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: flannel, namespace: kube-system}
spec:
  selector: {matchLabels: {app: flannel}}
  template:
    metadata: {labels: {app: flannel}}
    spec:
      serviceAccountName: flannel
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
      - name: flannel
        image: docker.io/flannel/flannel:v$FLANNEL
        args: [--ip-masq, --kube-subnet-mgr]
        securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, value: kube-system}
        - {name: KUBERNETES_SERVICE_HOST, value: $FIRST}
        - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
        volumeMounts: [{name: run, mountPath: /run/flannel}, {name: config, mountPath: /etc/kube-flannel}]
      volumes:
      - {name: run, hostPath: {path: /run/flannel, type: DirectoryOrCreate}}
      - {name: config, configMap: {name: flannel}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: policies, namespace: kube-system}
spec:
  selector: {matchLabels: {app: policies}}
  template:
    metadata: {labels: {app: policies}}
    spec:
      serviceAccountName: flannel
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
      - name: kube-router
        image: $router_image
        args: [--run-firewall=true, --run-router=false, --run-service-proxy=false, --enable-cni=false]
        securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
        env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
        startupProbe: {httpGet: {host: 127.0.0.1, port: 20244, path: /healthz}, periodSeconds: 1, failureThreshold: 300}
        volumeMounts: [{name: lock, mountPath: /run/xtables.lock}]
      volumes: [{name: lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}]
END
}

await_cluster() {
	kubectl wait --timeout 5m --for condition=Ready nodes --all >/dev/null
	kubectl -n kube-system rollout status --timeout 5m daemonset/kube-proxy >/dev/null
	kubectl -n kube-system rollout status --timeout 5m daemonset/policies >/dev/null
}

await_dns() {
	printf 'nameserver 10.96.0.10\noptions timeout:1 attempts:1\n' >/run/cluster-resolv.conf
	timeout 300 unshare --mount sh -c 'mount --bind /run/cluster-resolv.conf /etc/resolv.conf
		until getent ahostsv4 kubernetes.default.svc.cluster.local. >/dev/null; do sleep 0.2; done'
}

fetch_for_worker() { together "kube kubeadm" "kube kubelet .next" "pull ${node_images[*]}" "$@"; }
fetch_for_control_plane() { fetch_for_worker "kube kubectl" "pull ${plane_images[*]}"; }

upgrade_first() {
	kubectl -n kube-system get configmap kubeadm-config -o yaml | sed -E "s/imageTag: 3\.[0-9.]+-0/imageTag: $ETCD-0/" | kubectl replace -f - >/dev/null
	kubeadm upgrade apply --yes "v$KUBE" "$lenient" --skip-phases addon/coredns >/dev/null
}
upgrade_other() { kubeadm upgrade node "$lenient" --skip-phases addon/coredns >/dev/null; }

# node_at ADDRESS prints the name of a node.
node_at() { kubectl get nodes -o wide --no-headers | awk -v address="$1" '$6 == address { print $1 }'; }
drain() { kubectl drain --ignore-daemonsets --delete-emptydir-data "$(node_at "$1")" >/dev/null; }

restart_kubelet() {
	mv $bin/kubelet.next $bin/kubelet
	systemctl daemon-reload
	systemctl restart kubelet
}

# A new kubelet may restart the API server's pod, so this tries until it is through.
uncordon() {
	until name=$(node_at "$1") && kubectl wait --timeout 5m --for "jsonpath={.status.nodeInfo.kubeletVersion}=v$KUBE" "node/$name" &&
		kubectl uncordon "$name"; do sleep 1; done >/dev/null
}
