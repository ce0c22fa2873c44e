apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "10.0.0.1"
  bindPort: 6443
nodeRegistration:
  name: "cp1"
  criSocket: "unix:///var/run/containerd/containerd.sock"
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: "cluster.local"
kubernetesVersion: "v1.35.0"
controlPlaneEndpoint: "127.0.0.1:6443"
certificatesDir: "/etc/kubernetes/ssl"
certificateValidityPeriod: "8760h0m0s"
caCertificateValidityPeriod: "87600h0m0s"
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
    - name: "admission-control-config-file"
      value: "/etc/kubernetes/admission-controls/admission-controls.yaml"
    - name: "audit-log-maxage"
      value: "30"
    - name: "audit-log-maxbackup"
      value: "10"
    - name: "audit-log-maxsize"
      value: "100"
    - name: "audit-log-path"
      value: "/var/log/audit/kube-apiserver-audit.log"
    - name: "audit-policy-file"
      value: "/etc/kubernetes/audit-policy/apiserver-audit-policy.yaml"
    - name: "authentication-config"
      value: "/etc/kubernetes/apiserver-authentication-config.yaml"
    - name: "bind-address"
      value: "0.0.0.0"
    - name: "default-not-ready-toleration-seconds"
      value: "300"
    - name: "default-unreachable-toleration-seconds"
      value: "300"
    - name: "enable-aggregator-routing"
      value: "false"
    - name: "endpoint-reconciler-type"
      value: "lease"
    - name: "etcd-compaction-interval"
      value: "5m0s"
    - name: "event-ttl"
      value: "1h0m0s"
    - name: "kubelet-certificate-authority"
      value: "/etc/kubernetes/ssl/ca.crt"
    - name: "kubelet-preferred-address-types"
      value: "InternalDNS,InternalIP,Hostname,ExternalDNS,ExternalIP"
    - name: "profiling"
      value: "false"
    - name: "request-timeout"
      value: "1m0s"
    - name: "service-account-lookup"
      value: "true"
    - name: "service-node-port-range"
      value: "30000-32767"
    - name: "shutdown-send-retry-after"
      value: "true"
    - name: "shutdown-watch-termination-grace-period"
      value: "2s"
    - name: "storage-backend"
      value: "etcd3"
  extraVolumes:
    - name: "authentication-config"
      hostPath: "/etc/kubernetes/apiserver-authentication-config.yaml"
      mountPath: "/etc/kubernetes/apiserver-authentication-config.yaml"
      readOnly: true
    - name: "admission-control-configs"
      hostPath: "/etc/kubernetes/admission-controls"
      mountPath: "/etc/kubernetes/admission-controls"
      readOnly: true
    - name: "audit-policy"
      hostPath: "/etc/kubernetes/audit-policy"
      mountPath: "/etc/kubernetes/audit-policy"
      readOnly: true
    - name: "audit-logs"
      hostPath: "/var/log/kubernetes/audit"
      mountPath: "/var/log/audit"
controllerManager:
  extraArgs:
    - name: "bind-address"
      value: "0.0.0.0"
    - name: "configure-cloud-routes"
      value: "false"
    - name: "kube-api-burst"
      value: "150"
    - name: "node-cidr-mask-size"
      value: "24"
    - name: "node-monitor-grace-period"
      value: "40s"
    - name: "node-monitor-period"
      value: "5s"
    - name: "profiling"
      value: "false"
    - name: "terminated-pod-gc-threshold"
      value: "12500"
scheduler:
  extraArgs:
    - name: "bind-address"
      value: "0.0.0.0"
    - name: "profiling"
      value: "false"
dns:
  disabled: true
proxy:
  disabled: true
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: "systemd"
clusterDNS:
  - "10.233.0.3"
clusterDomain: "cluster.local"
