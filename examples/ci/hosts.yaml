# The smallest cluster: one host is the control plane, holds etcd and runs the workloads.
all:
  vars:
    ansible_user: ubuntu
  hosts:
    node1:
      ansible_host: 192.0.2.11
  children:
    kube_control_plane:
      hosts:
        node1:
    etcd:
      hosts:
        node1:
    kube_node:
      hosts:
        node1:
