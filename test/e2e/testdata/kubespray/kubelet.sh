# The kubelet's files, and a worker's proxy. kubeadm starts the kubelet.
if [ "$OLD" ]; then
	runtime=docker.socket
	flags="--pod-infra-container-image=$pause \\
--runtime-cgroups=/systemd/system.slice \\
--node-labels=example.test/rack=r1"
	if [ "$ROLE" = cp ]; then flags="$flags --register-with-taints=$taint=:NoSchedule"; fi
	more='KUBE_LOGTOSTDERR="--logtostderr=true"
KUBELET_NETWORK_PLUGIN="--network-plugin=cni --cni-conf-dir=/etc/cni/net.d --cni-bin-dir=/opt/cni/bin"'
	settings="cgroupDriver: cgroupfs
kubeletCgroups: /systemd/system.slice
kubeReserved:
  cpu: 100m
  memory: 256M"
else
	runtime=containerd.service
	flags=--runtime-cgroups=/system.slice/containerd.service
	more=
	also_reserved=$(each '  %s\n' 'ephemeral-storage: "500Mi"' 'pid: "1000"')
	settings="cgroupDriver: systemd
containerRuntimeEndpoint: $socket
kubeletCgroups: /system.slice/kubelet.service
containerLogMaxFiles: 5
containerLogMaxSize: 10Mi
podPidsLimit: -1
protectKernelDefaults: true
kubeReserved:
  cpu: \"100m\"
  memory: \"256Mi\"
$also_reserved
systemReserved:
  cpu: \"500m\"
  memory: \"512Mi\"
$also_reserved
eventRecordQPS: 50
shutdownGracePeriod: 60s
shutdownGracePeriodCriticalPods: 20s
maxParallelImagePulls: 1"
fi

put 600 $K/kubelet.env <<END
KUBE_LOG_LEVEL="--v=2"
KUBELET_ADDRESS="--node-ip=$IP${DUAL:+,$IP6}"
KUBELET_HOSTNAME="--hostname-override=$HOST"

KUBELET_ARGS="--bootstrap-kubeconfig=$K/bootstrap-kubelet.conf \\
--config=$K/kubelet-config.yaml \\
--kubeconfig=$K/kubelet.conf \\
$flags \\
 "
$more
KUBELET_CLOUDPROVIDER=""

PATH=$bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
END
put 600 $K/kubelet-config.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
nodeStatusUpdateFrequency: "10s"
failSwapOn: True
authentication:
  anonymous:
    enabled: false
  webhook:
    enabled: True
  x509:
    clientCAFile: $K/ssl/ca.crt
authorization:
  mode: Webhook
staticPodPath: $K/manifests
maxPods: 110
address: $IP
readOnlyPort: 0
healthzPort: 10248
healthzBindAddress: 127.0.0.1
clusterDomain: cluster.local
rotateCertificates: true
clusterDNS:
- $pods_dns
resolvConf: "/etc/resolv.conf"
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 100Mi
  nodefs.available: 500Mi
  imagefs.available: 500Mi
$settings
END
put 600 /etc/systemd/system/kubelet.service <<END
[Unit]
Description=The kubelet
After=$runtime
Wants=$runtime

[Service]
EnvironmentFile=-$K/kubelet.env
ExecStart=$bin/kubelet$(each ' \\\n\t\t$%s' KUBE_LOGTOSTDERR KUBE_LOG_LEVEL KUBELET_API_SERVER KUBELET_ADDRESS KUBELET_PORT \
	KUBELET_HOSTNAME KUBELET_ARGS DOCKER_SOCKET KUBELET_NETWORK_PLUGIN KUBELET_VOLUME_PLUGIN KUBELET_CLOUDPROVIDER)
Restart=always
RestartSec=10s

[Install]
WantedBy=multi-user.target
END
systemctl -q enable kubelet

if [ "$ROLE" = worker ]; then
	put 755 /etc/nginx/nginx.conf <<END
error_log stderr notice;
worker_processes 2;
worker_rlimit_nofile 130048;
worker_shutdown_timeout 10s;
events {
  worker_connections 16384;
  use epoll;
  multi_accept on;
}
stream {
  upstream kube_apiserver {
    least_conn;
$(each '    server %s:6443;\n' $CPS)
  }
  server {
    listen 127.0.0.1:6443;
    proxy_pass kube_apiserver;
    proxy_timeout 10m;
    proxy_connect_timeout 1s;
  }
}
http {
  aio threads;
  keepalive_timeout 5m;
  keepalive_requests 100;
$(each '  %s on;\n' aio_write tcp_nopush tcp_nodelay reset_timedout_connection)
$(each '  %s off;\n' server_tokens autoindex)
  server {
    listen 8081;
$(printf '    location %s {\n      access_log off;\n      %s;\n    }\n' /healthz 'return 200' /stub_status 'stub_status on')
  }
}
END
	chmod 700 /etc/nginx
	put 640 $K/manifests/nginx-proxy.yml <<END
apiVersion: v1
kind: Pod
metadata:
  name: nginx-proxy
  namespace: kube-system
  labels: {addonmanager.kubernetes.io/mode: Reconcile, k8s-app: kube-nginx}
  annotations: {nginx-cfg-checksum: "$(sha1sum </etc/nginx/nginx.conf | cut -c -40)"}
spec:
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  nodeSelector: {kubernetes.io/os: linux}
  priorityClassName: system-node-critical
  containers:
  - name: nginx-proxy
    image: $nginx
    imagePullPolicy: IfNotPresent
    resources: {requests: {cpu: 25m, memory: 32M}}
    livenessProbe: {httpGet: {path: /healthz, port: 8081}}
    readinessProbe: {httpGet: {path: /healthz, port: 8081}}
    volumeMounts: [{name: etc-nginx, mountPath: /etc/nginx, readOnly: true}]
  volumes: [{name: etc-nginx, hostPath: {path: /etc/nginx}}]
END
fi
