# A kubelet that has flags and no configuration file, and a worker's proxy. kubeadm starts the kubelet.
# --allow-privileged is left out, since 1.15 has removed it.
if [ "$ROLE" = cp ]; then reserved=cpu=200m,memory=512M label=master; else reserved=cpu=100m,memory=256M label=node; fi

# The inventory has no word on the volume plugins, nor on the last line of KUBELET_ARGS. The lab's disk needs --eviction-hard.
put 644 $K/kubelet.env <<END
# The kubelet's flags.
KUBE_LOGTOSTDERR="--logtostderr=true"
KUBE_LOG_LEVEL="--v=2"
KUBELET_ADDRESS="--address=$IP --node-ip=$IP"
# KUBELET_PORT="--port=10250"
KUBELET_HOSTNAME="--hostname-override=$HOST"

KUBELET_ARGS="--bootstrap-kubeconfig=$K/bootstrap-kubelet.conf --kubeconfig=$K/kubelet.conf \\
--authentication-token-webhook --anonymous-auth=false --client-ca-file=$K/ssl/ca.crt --read-only-port=0 \\
--enforce-node-allocatable="" \\
--pod-manifest-path=$K/manifests --pod-infra-container-image=$repo/pause:3.1 \\
--node-status-update-frequency=10s --cgroup-driver=cgroupfs --max-pods=110 --fail-swap-on=True \\
--runtime-cgroups=/systemd/system.slice --kubelet-cgroups=/systemd/system.slice \\
 --cluster-dns=$dns --cluster-domain=cluster.local --resolv-conf=/etc/resolv.conf --kube-reserved $reserved \\
--node-labels=node-role.kubernetes.io/$label='' \\
--eviction-hard=memory.available<100Mi,nodefs.available<500Mi,imagefs.available<500Mi --image-gc-high-threshold=100 \\
--registry-qps=20 --image-pull-progress-deadline=7m  "
KUBELET_NETWORK_PLUGIN="--network-plugin=cni --cni-conf-dir=/etc/cni/net.d --cni-bin-dir=/opt/cni/bin"
KUBELET_VOLUME_PLUGIN="--volume-plugin-dir=$VOLUME_PLUGINS"
KUBELET_CLOUDPROVIDER=""

PATH=$bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin
END
put 644 /etc/systemd/system/kubelet.service <<END
[Unit]
Description=The kubelet
After=docker.service
Wants=docker.socket

[Service]
EnvironmentFile=-$K/kubelet.env
ExecStartPre=-/bin/mkdir -p $VOLUME_PLUGINS
ExecStart=$bin/kubelet$(printf ' $%s' KUBE_LOGTOSTDERR KUBE_LOG_LEVEL KUBELET_ADDRESS KUBELET_PORT KUBELET_HOSTNAME KUBELET_ARGS \
	KUBELET_NETWORK_PLUGIN KUBELET_VOLUME_PLUGIN KUBELET_CLOUDPROVIDER)
Restart=always
RestartSec=10s

[Install]
WantedBy=multi-user.target
END
systemctl -q enable kubelet

if [ "$ROLE" = worker ]; then
	put 755 /etc/nginx/nginx.conf <<END
error_log stderr notice;
events { worker_connections 1024; }
stream {
  upstream kube_apiserver { least_conn; $(printf 'server %s:6443; ' $CPS)}
  server { listen 127.0.0.1:6443; proxy_pass kube_apiserver; proxy_timeout 10m; proxy_connect_timeout 1s; }
}
END
	put 644 $K/manifests/nginx-proxy.yml <<END
apiVersion: v1
kind: Pod
metadata: {name: nginx-proxy, namespace: kube-system, labels: {k8s-app: kube-nginx}}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
  - name: nginx-proxy
    image: $nginx
    resources: {requests: {cpu: 25m, memory: 32M}, limits: {cpu: 300m, memory: 512M}}
    volumeMounts: [{name: etc-nginx, mountPath: /etc/nginx, readOnly: true}]
  volumes: [{name: etc-nginx, hostPath: {path: /etc/nginx}}]
END
fi
