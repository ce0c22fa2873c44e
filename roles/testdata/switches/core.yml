kube_oidc_auth: true
kube_oidc_url: https://id.example.com
kube_oidc_client_id: k
kubernetes_audit: true
kube_reserved: true
system_reserved: true
http_proxy: proxy:3128
kubelet_cgroup_driver: systemd
