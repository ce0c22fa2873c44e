# Each control plane runs `kubeadm init`, with itself as the endpoint. The later ones have the first one's keys already.
# Asking /health leaves a v2 request in etcd's log.
until curl -fs --cacert $certs/ca.pem --cert $certs/node-$HOST.pem --key $certs/node-$HOST-key.pem https://$IP:2379/health | grep -q true; do
	sleep 0.5
done
cp -TR $certs $K/ssl/etcd
put 644 $K/kubeadm-config.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta2
kind: InitConfiguration
bootstrapTokens: [{token: "$token"}]
localAPIEndpoint: {advertiseAddress: $IP, bindPort: 6443}
nodeRegistration: {name: $HOST, criSocket: /var/run/dockershim.sock}
---
apiVersion: kubeadm.k8s.io/v1beta2
kind: ClusterConfiguration
clusterName: cluster.local
kubernetesVersion: v$KUBE
controlPlaneEndpoint: $IP:6443
certificatesDir: $K/ssl
imageRepository: $repo
networking: {dnsDomain: cluster.local, serviceSubnet: 10.233.0.0/18, podSubnet: $pods}
etcd:
  external:
    endpoints: [$(printf '"https://%s:2379", ' $MEMBERS)]
    caFile: $K/ssl/etcd/ca.pem
    certFile: $K/ssl/etcd/node-$HOST.pem
    keyFile: $K/ssl/etcd/node-$HOST-key.pem
apiServer:
  certSANs: [$(printf '"%s", ' localhost 127.0.0.1 $CPS)]
  extraArgs:
    authorization-mode: Node,RBAC
    bind-address: 0.0.0.0
    insecure-port: "0"
    apiserver-count: "2"
    endpoint-reconciler-type: lease
    service-node-port-range: 30000-32767
    kubelet-preferred-address-types: InternalDNS,InternalIP,Hostname,ExternalDNS,ExternalIP
    storage-backend: etcd3
    allow-privileged: "true"
controllerManager:
  extraArgs: {node-monitor-grace-period: 40s, node-monitor-period: 5s, pod-eviction-timeout: 5m0s, node-cidr-mask-size: "24"}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: iptables
conntrack: {maxPerCore: 0}
END
skipped=preflight,kubelet-finalize,addon/coredns
if [ "$IP" != "${CPS%% *}" ]; then skipped=preflight,kubelet-finalize,addon,bootstrap-token; fi
kubeadm init --config $K/kubeadm-config.yaml --skip-phases $skipped >/dev/null
put 600 /root/.kube/config <$K/admin.conf
