dns_mode: manual
manual_dns_server: 192.0.2.53
