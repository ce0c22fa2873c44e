kube_network_plugin: weave
