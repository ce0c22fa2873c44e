# Hosts with no route to the internet: group_vars/all.yml names their mirrors.
kube_control_plane:
  hosts:
    cp1: {ansible_host: 192.0.2.11}
etcd:
  hosts:
    cp1:
kube_node:
  hosts:
    worker1: {ansible_host: 192.0.2.21}
    worker2: {ansible_host: 192.0.2.22}
