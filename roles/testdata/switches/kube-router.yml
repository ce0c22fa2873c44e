kube_network_plugin: kube-router
kube_router_enable_metrics: true
