kube_network_plugin: custom_cni
custom_cni_chart_release_name: net
custom_cni_chart_ref: oci://registry.example.com/net
custom_cni_chart_version: 1.0.0
