apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens:
  - token: "abcdef.0123456789abcdef"
    ttl: "15m0s"
localAPIEndpoint:
  advertiseAddress: "192.0.2.11"
  bindPort: 6443
nodeRegistration:
  name: "cp1"
  criSocket: "unix:///var/run/containerd/containerd.sock"
patches:
  directory: "/etc/kubernetes/patches"
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: "cluster.local"
kubernetesVersion: "v1.36.4"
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
      - "https://192.0.2.11:2379"
      - "https://192.0.2.12:2379"
    caFile: "/etc/ssl/etcd/ssl/ca.pem"
    certFile: "/etc/ssl/etcd/ssl/client.pem"
    keyFile: "/etc/ssl/etcd/ssl/client-key.pem"
apiServer:
  certSANs:
    - "localhost"
    - "::1"
  extraArgs:
    - name: "bind-address"
      value: "::"
    - name: "profiling"
      value: "false"
  extraVolumes:
    - name: "audit-policy"
      hostPath: "/etc/audit"
      mountPath: "/etc/audit"
      readOnly: true
    - name: "audit-logs"
      hostPath: "/var/log/audit"
      mountPath: "/var/log/audit"
controllerManager:
  extraArgs:
    - name: "node-cidr-mask-size"
      value: "24"
scheduler:
  extraArgs:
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
failCgroupV1: false
