config=$K/kubeadm-client.conf
control_plane=
if [ "$ROLE" = cp ]; then
	config=$K/kubeadm-controlplane.yaml
	control_plane="controlPlane: {localAPIEndpoint: {advertiseAddress: $IP, bindPort: 6443}, certificateKey: \"$CERTIFICATE_KEY\"}"
fi
put 640 $config <<END
apiVersion: $kubeadm_api
kind: JoinConfiguration
caCertPath: $K/ssl/ca.crt
discovery:
  bootstrapToken: {apiServerEndpoint: "$first:6443", token: "$TOKEN", unsafeSkipCAVerification: true}
  tlsBootstrapToken: "$TOKEN"
$control_plane
$(registration)
END
kubeadm join --config $config --skip-phases preflight >/dev/null
