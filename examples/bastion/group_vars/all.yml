ansible_user: ubuntu

# You run the balancer. It passes TCP on to port 6443 of every control plane.
apiserver_loadbalancer_domain_name: api.example.com
loadbalancer_apiserver:
  address: 198.51.100.10
  port: 6443
