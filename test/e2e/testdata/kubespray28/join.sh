put 644 $K/kubeadm-client.conf <<END
apiVersion: kubeadm.k8s.io/v1beta2
kind: JoinConfiguration
caCertPath: $K/ssl/ca.crt
discovery:
  bootstrapToken: {apiServerEndpoint: "${CPS%% *}:6443", token: "$token", unsafeSkipCAVerification: true}
nodeRegistration: {name: $HOST, criSocket: /var/run/dockershim.sock}
END
kubeadm join --config $K/kubeadm-client.conf --skip-phases preflight >/dev/null
until curl -kso /dev/null https://127.0.0.1:6443/healthz; do sleep 0.2; done
sed -i 's|server: .*|server: https://localhost:6443|' $K/kubelet.conf
systemctl restart kubelet
