kube_network_plugin: cilium
ipv6_stack: true
