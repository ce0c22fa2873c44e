dns_mode: coredns_dual
enable_coredns_k8s_external: true
enable_nodelocaldns: true
enable_nodelocaldns_secondary: true
ntp_enabled: true
ntp_filter_interface: true
kubelet_tracing: true
