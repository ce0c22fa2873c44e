# What follows kubeadm on every host.
sed -i 's/^ETCD_INITIAL_CLUSTER_STATE=.*/ETCD_INITIAL_CLUSTER_STATE=existing/' /etc/etcd.env
if [ "$ROLE" = worker ]; then
	until curl -fso /dev/null http://127.0.0.1:8081/healthz; do sleep 0.2; done
	repoint $K/kubelet.conf https://localhost:6443
	systemctl restart kubelet
elif [ -z "$OLD" ]; then
	until curl -fkso /dev/null https://127.0.0.1:6443/readyz; do sleep 0.2; done
	for name in admin controller-manager scheduler kubelet; do repoint $K/$name.conf https://127.0.0.1:6443; done
fi
if [ "$ROLE" = cp ]; then put 600 /root/.kube/config <$K/admin.conf; fi
