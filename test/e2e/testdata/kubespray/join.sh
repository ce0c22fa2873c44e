config=$K/kubeadm-client.conf
control_plane=
if [ "$ROLE" = cp ]; then
	config=$K/kubeadm-controlplane.yaml
	control_plane="controlPlane: {localAPIEndpoint: {advertiseAddress: $IP, bindPort: 6443}, certificateKey: \"$CERTIFICATE_KEY\"}"
fi
authority=$(curl -fsSk "https://$first:6443/api/v1/namespaces/kube-public/configmaps/cluster-info" |
	sed -n 's|.*certificate-authority-data: \([A-Za-z0-9+/=]*\).*|\1|p' | base64 -d |
	openssl x509 -noout -pubkey | openssl pkey -pubin -outform der | sha256sum | cut -c -64)
timeouts="timeouts: {discovery: 60s}"
if [ "$OLD" ]; then timeouts=; fi
put 640 $config <<END
apiVersion: $kubeadm_api
kind: JoinConfiguration
caCertPath: $K/ssl/ca.crt
discovery:
  bootstrapToken: {apiServerEndpoint: "$first:6443", token: "$TOKEN", caCertHashes: ["sha256:$authority"]}
  tlsBootstrapToken: "$TOKEN"
$timeouts
$control_plane
$(registration)
END
kubeadm join --config $config --skip-phases preflight >/dev/null
