apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "2001:db8::11"
nodeRegistration:
  name: "cp1"
  criSocket: "/run/containerd/containerd.sock"
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: "v1.22.0"
imageRepository: "mirror.example:5000/k8s"
etcd:
  local:
    imageRepository: "quay.io/coreos"
    imageTag: "v3.5.33"
    dataDir: "/var/lib/etcd"
    extraArgs:
      snapshot-count: "10000"
    serverCertSANs:
      - "etcd"
    peerCertSANs:
      - "cp1"
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
