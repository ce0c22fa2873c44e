# Three control planes with etcd, and three workers. Any one host may fail.
all:
  vars:
    ansible_user: ubuntu
  children:
    kube_control_plane:
      hosts:
        # spray connects to ansible_host. The cluster's own traffic uses ip.
        cp1: {ansible_host: 192.0.2.11, ip: 198.51.100.11}
        cp2: {ansible_host: 192.0.2.12, ip: 198.51.100.12}
        cp3: {ansible_host: 192.0.2.13, ip: 198.51.100.13}
    etcd:
      children:
        kube_control_plane:
    kube_node:
      hosts:
        worker1: {ansible_host: 192.0.2.21, ip: 198.51.100.21}
        worker2: {ansible_host: 192.0.2.22, ip: 198.51.100.22}
        worker3:
          ansible_host: 192.0.2.23
          ip: 198.51.100.23
          node_labels:
            example.com/pool: batch
          node_taints:
            - example.com/pool=batch:NoSchedule
