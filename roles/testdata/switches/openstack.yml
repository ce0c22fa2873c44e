kube_version: 1.25.3
cloud_provider: openstack
openstack_lbaas_enabled: true
