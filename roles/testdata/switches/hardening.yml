kubelet_systemd_hardening: true
kubernetes_audit_webhook: true
audit_webhook_server_url: https://audit.example.com
kube_webhook_token_auth: true
kube_webhook_token_auth_url: https://who.example.com
kube_webhook_authorization: true
kube_webhook_authorization_url: https://may.example.com
kube_apiserver_use_authorization_config_file: true
