apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "10.0.0.1"
  bindPort: 6443
nodeRegistration:
  name: "cp1"
  criSocket: "/var/run/containerd/containerd.sock"
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
clusterName: "cluster.local"
kubernetesVersion: "v1.22.0"
controlPlaneEndpoint: "127.0.0.1:6443"
certificatesDir: "/etc/kubernetes/ssl"
imageRepository: "registry.k8s.io"
networking:
  dnsDomain: "cluster.local"
  podSubnet: "10.233.64.0/18"
  serviceSubnet: "10.233.0.0/18"
etcd:
  external:
    endpoints:
      - "https://10.0.0.1:2379"
      - "https://10.0.0.2:2379"
      - "https://10.0.0.3:2379"
    caFile: "/etc/ssl/etcd/ssl/ca.pem"
    certFile: "/etc/ssl/etcd/ssl/apiserver-client.pem"
    keyFile: "/etc/ssl/etcd/ssl/apiserver-client-key.pem"
apiServer:
  certSANs:
    - "10.0.0.1"
    - "10.0.0.2"
    - "10.0.0.3"
    - "10.233.0.1"
    - "127.0.0.1"
    - "::1"
    - "api.example.com"
    - "cp1"
    - "cp2"
    - "cp3"
    - "kubernetes"
    - "kubernetes.default"
    - "kubernetes.default.svc"
    - "kubernetes.default.svc.cluster.local"
    - "localhost"
  extraArgs:
    anonymous-auth: "true"
    audit-log-maxage: "30"
    audit-log-maxbackup: "10"
    audit-log-maxsize: "100"
    audit-log-path: "/var/log/audit/kube-apiserver-audit.log"
    audit-policy-file: "/etc/kubernetes/audit-policy/apiserver-audit-policy.yaml"
    bind-address: "0.0.0.0"
    default-not-ready-toleration-seconds: "300"
    default-unreachable-toleration-seconds: "300"
    enable-aggregator-routing: "false"
    endpoint-reconciler-type: "lease"
    etcd-compaction-interval: "5m0s"
    event-ttl: "1h0m0s"
    kubelet-certificate-authority: "/etc/kubernetes/ssl/ca.crt"
    kubelet-preferred-address-types: "InternalDNS,InternalIP,Hostname,ExternalDNS,ExternalIP"
    profiling: "false"
    request-timeout: "1m0s"
    service-account-lookup: "true"
    service-node-port-range: "30000-32767"
    storage-backend: "etcd3"
  extraVolumes:
    - name: "audit-policy"
      hostPath: "/etc/kubernetes/audit-policy"
      mountPath: "/etc/kubernetes/audit-policy"
      readOnly: true
    - name: "audit-logs"
      hostPath: "/var/log/kubernetes/audit"
      mountPath: "/var/log/audit"
controllerManager:
  extraArgs:
    bind-address: "0.0.0.0"
    configure-cloud-routes: "false"
    kube-api-burst: "150"
    node-cidr-mask-size: "24"
    node-monitor-grace-period: "40s"
    node-monitor-period: "5s"
    profiling: "false"
    terminated-pod-gc-threshold: "12500"
scheduler:
  extraArgs:
    bind-address: "0.0.0.0"
    profiling: "false"
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: "systemd"
clusterDNS:
  - "10.233.0.3"
clusterDomain: "cluster.local"
