kube_network_plugin: flannel
kube_service_addresses: 10.233.0.0/18
kube_pods_subnet: 10.233.64.0/18

# Further names by which clients reach the API servers.
supplementary_addresses_in_ssl_keys:
  - api.example.com

kubernetes_audit: true
