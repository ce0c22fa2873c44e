kubeadm init --config $K/kubeadm-config.yaml --skip-phases preflight,addon/coredns --upload-certs >/dev/null
kubeadm token create "$TOKEN" >/dev/null

kubectl -n kube-system get configmap kube-proxy -o yaml | sed 's|server: https://[0-9.]*:6443|server: https://127.0.0.1:6443|' |
	kubectl replace -f -
kubectl -n kube-system delete pods -l k8s-app=kube-proxy --force --grace-period 0
