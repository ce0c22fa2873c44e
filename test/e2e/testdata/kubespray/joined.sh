# What follows kubeadm on every host.
if [ "$MEMBER" ] && [ ! "$STACKED" ]; then sed -i 's/^ETCD_INITIAL_CLUSTER_STATE=.*/ETCD_INITIAL_CLUSTER_STATE=existing/' /etc/etcd.env; fi
if [ "$ROLE" = worker ]; then
	until curl -fso /dev/null http://127.0.0.1:8081/healthz; do sleep 0.2; done
	repoint $K/kubelet.conf https://localhost:6443
	systemctl restart kubelet
elif [ -z "$OLD" ]; then
	until curl -fkso /dev/null https://127.0.0.1:6443/readyz; do sleep 0.2; done
	for name in admin controller-manager scheduler kubelet; do repoint $K/$name.conf https://127.0.0.1:6443; done
fi
if [ "$ROLE" = cp ]; then
	install -d -m 700 /root/.kube
	put 600 /root/.kube/config <$K/admin.conf
fi
if [ "$ROLE" = cp ] && [ -z "$OLD" ]; then
	placeholder 755 /etc/bash_completion.d/kubectl.sh
	placeholder 755 $bin/k8s-certs-renew.sh
	put 644 /etc/systemd/system/k8s-certs-renew.service <<END
[Service]
Type=oneshot
ExecStart=$bin/k8s-certs-renew.sh
END
	put 644 /etc/systemd/system/k8s-certs-renew.timer <<END
[Timer]
OnCalendar=Mon *-*-$(seq -s , 7) 03:00:00
Persistent=yes
FixedRandomDelay=yes
RandomizedDelaySec=10min

[Install]
WantedBy=multi-user.target
END
	systemctl -q enable --now k8s-certs-renew.timer
fi
