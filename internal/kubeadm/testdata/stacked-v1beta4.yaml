apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "2001:db8::11"
nodeRegistration:
  name: "cp1"
  criSocket: "unix:///run/containerd/containerd.sock"
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: "v1.31.0"
imageRepository: "mirror.example:5000/k8s"
etcd:
  local:
    imageRepository: "quay.io/coreos"
    imageTag: "v3.5.37"
    dataDir: "/var/lib/etcd"
    extraArgs:
      - name: "snapshot-count"
        value: "10000"
    serverCertSANs:
      - "etcd"
    peerCertSANs:
      - "cp1"
dns:
  disabled: true
proxy:
  disabled: true
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
