# The files that Calico has on each host. The lab has no Calico, so its program here is a script that fails
# unless those files are right for the host, and then connects the pod to flannel's network.
put 644 /etc/cni/net.d/10-calico.conflist <<END
{
  "name": "cni0",
  "cniVersion": "0.3.1",
  "plugins": [
    {
      "type": "calico",
      "nodename": "$HOST",
      "etcd_endpoints": "$endpoints",
      "etcd_cert_file": "$certs/node-$HOST.pem",
      "etcd_key_file": "$certs/node-$HOST-key.pem",
      "etcd_ca_cert_file": "$certs/ca.pem",
      "ipam": {"type": "calico-ipam", "ipv4_pools": ["$pods"]},
      "kubernetes": {"kubeconfig": "$K/node-kubeconfig.yaml"}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
END
ln -s $K/kubelet.conf $K/node-kubeconfig.yaml
install -d -m 750 /etc/calico/certs
ln $certs/ca.pem /etc/calico/certs/ca_cert.crt
ln $certs/node-$HOST.pem /etc/calico/certs/cert.crt
ln $certs/node-$HOST-key.pem /etc/calico/certs/key.pem

put 755 /opt/cni/bin/calico-ipam <<'END'
#!/bin/sh
exec /opt/cni/bin/host-local
END
put 755 /opt/cni/bin/calico <<'END'
#!/bin/sh -e
[ "$CNI_COMMAND" != VERSION ] || exec /opt/cni/bin/bridge
config=$(cat)
value() { echo "$config" | sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p"; }
fail() { echo "{\"code\": 100, \"msg\": \"$1\"}"; exit 1; }
if [ "$CNI_COMMAND" = ADD ]; then
	[ "$(value nodename)" = "$(uname -n)" ] || fail "nodename is another host's"
	[ -e "$(value kubeconfig)" ] || fail "the kubeconfig is missing"
	answered=
	for endpoint in $(value etcd_endpoints | tr , ' '); do
		curl -fso /dev/null -m 3 --cacert "$(value etcd_ca_cert_file)" --cert "$(value etcd_cert_file)" --key "$(value etcd_key_file)" \
			"$endpoint/version" && answered=yes && break
	done
	[ "$answered" ] || fail "etcd does not answer with these certificates"
fi
. /run/flannel/subnet.env
/opt/cni/bin/bridge <<CONFIG
{"name": "cni0", "cniVersion": "0.3.1", "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
 "mtu": $FLANNEL_MTU, "ipam": {"type": "calico-ipam", "subnet": "${FLANNEL_SUBNET%.*}.0/24"}}
CONFIG
END
