until etcdctl --cacert $certs/ca.pem --cert "$certs/admin-$HOST.pem" --key "$certs/admin-$HOST-key.pem" \
	--endpoints "$(each 'https://%s:2379\n' $MEMBERS | paste -sd ,)" endpoint health; do
	sleep 0.2
done
kubeadm init --config $K/kubeadm-config.yaml --skip-phases preflight,addon/coredns --upload-certs >/dev/null

kubectl -n kube-system get configmap kube-proxy -o yaml | sed 's|server: https://[0-9.]*:6443|server: https://127.0.0.1:6443|' |
	kubectl replace -f -
kubectl -n kube-system delete pods -l k8s-app=kube-proxy --force --grace-period 0
