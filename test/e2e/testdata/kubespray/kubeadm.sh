# What kubeadm is given on a control plane. Each has its own copy, which names itself as the endpoint.

# arguments prints its input, NAME=VALUE on each line, in the form that this kubeadm takes.
arguments() {
	echo "  extraArgs:"
	while IFS='=' read -r name value; do
		if [ -z "$name" ]; then
			continue
		elif [ "$OLD" ]; then
			echo "    $name: \"$value\""
		else
			echo "  - {name: $name, value: \"$value\"}"
		fi
	done
}

if [ "$OLD" ]; then
	cipher=aescbc
	apiserver=insecure-port=0
	apiserver_volumes=
	manager=node-cidr-mask-size=24
	scheduler=
	scheduler_volumes=
	no_dns="{type: CoreDNS}"
	names=lb-apiserver.kubernetes.local
	pulls=
	cluster=
	proxy=
	upgrade=
else
	cipher=secretbox
	apiserver="etcd-compaction-interval=5m0s
default-not-ready-toleration-seconds=300
default-unreachable-toleration-seconds=300
service-account-lookup=True
event-ttl=1h0m0s
service-cluster-ip-range=$services"
	trusted=/usr/share/ca-certificates
	apiserver_volumes="{name: usr-share-ca-certificates, hostPath: $trusted, mountPath: $trusted, readOnly: true}"
	manager="node-cidr-mask-size-ipv4=24
${DUAL:+node-cidr-mask-size-ipv6=120}
cluster-cidr=$pods
service-cluster-ip-range=$services
leader-elect-lease-duration=15s
leader-elect-renew-deadline=10s"
	scheduler=config=$K/kubescheduler-config.yaml
	scheduler_volumes="{name: kubescheduler-config, hostPath: $K/kubescheduler-config.yaml, mountPath: $K/kubescheduler-config.yaml, readOnly: true}"
	dns_image="imageRepository: $repo/coredns, imageTag: v$COREDNS"
	no_dns="{disabled: true, $dns_image}"
	names=
	pulls=$(each '  %s\n' "imagePullPolicy: IfNotPresent" "imagePullSerial: true")
	cluster="encryptionAlgorithm: RSA-2048
certificateValidityPeriod: $((365 * 24))h
caCertificateValidityPeriod: $((3650 * 24))h"
	proxy="bindAddress: 0.0.0.0
healthzBindAddress: 0.0.0.0:10256
hostnameOverride: $HOST
enableProfiling: false
oomScoreAdj: -999
configSyncPeriod: 15m0s
clientConnection: {qps: 5, burst: 10, contentType: application/vnd.kubernetes.protobuf}
iptables: {masqueradeAll: false, masqueradeBit: 14, syncPeriod: 30s, minSyncPeriod: 0s}
ipvs: {scheduler: rr, strictARP: false, syncPeriod: 30s$(each ', %s: 0s' minSyncPeriod tcpTimeout tcpFinTimeout udpTimeout)}"
	either="certificateRenewal: true, etcdUpgrade: false, ignorePreflightErrors: [SystemVerification], skipPhases: [addon/coredns],
  imagePullPolicy: IfNotPresent, imagePullSerial: true"
	upgrade="---
apiVersion: $kubeadm_api
kind: UpgradeConfiguration
apply: {kubernetesVersion: v$KUBE, allowExperimentalUpgrades: true, forceUpgrade: true, $either}
node: {$either}"
	put 644 $K/kubeadm-images.yaml <<END
{apiVersion: $kubeadm_api, kind: InitConfiguration, nodeRegistration: {criSocket: "$socket"}}
---
apiVersion: $kubeadm_api
kind: ClusterConfiguration
kubernetesVersion: v$KUBE
imageRepository: $repo
dns: {$dns_image}
etcd: {external: {endpoints: [$(each '"https://%s:2379", ' $MEMBERS)]}}
END
	put 644 $K/kubescheduler-config.yaml <<END
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: "$K/scheduler.conf"
leaderElection: {leaseDuration: 15s, renewDeadline: 10s}
END
fi

etcd="  external:
    endpoints:
$(each '    - https://%s:2379\n' $MEMBERS)
    caFile: $certs/ca.pem
    certFile: $certs/node-$HOST.pem
    keyFile: $certs/node-$HOST-key.pem"
if [ "$STACKED" ]; then
	etcd="  local:
    imageRepository: quay.io/coreos
    imageTag: v$ETCD
    dataDir: /var/lib/etcd
$(printf '%s\n' metrics=basic election-timeout=5000 heartbeat-interval=250 auto-compaction-retention=8 snapshot-count=100000 | arguments | sed 's/^/  /')
    serverCertSANs: [etcd.kube-system.svc.cluster.local, etcd.kube-system.svc, etcd.kube-system, etcd]"
	name=etcd-v$ETCD-linux-$ARCH
	unpack "etcd-$ETCD-linux-$ARCH.tar.gz" "github.com/etcd-io/etcd/releases/download/v$ETCD/$name.tar.gz" -C $releases
	install "$releases/$name/etcdctl" "$releases/$name/etcdutl" $bin
fi

put 640 $K/ssl/secrets_encryption.yaml <<END
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources:
    - secrets

    providers:
    - $cipher:
        keys:
        - name: key
          secret: $ENCRYPTION_KEY
    - identity: {}
END
chgrp kube-cert $K/ssl/secrets_encryption.yaml

put 640 $K/kubeadm-config.yaml <<END
apiVersion: $kubeadm_api
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $IP, bindPort: 6443}
certificateKey: "$CERTIFICATE_KEY"
$(registration)
$pulls
---
apiVersion: $kubeadm_api
kind: ClusterConfiguration
clusterName: cluster.local
kubernetesVersion: v$KUBE
controlPlaneEndpoint: $IP:6443
certificatesDir: $K/ssl
imageRepository: $repo
dns: $no_dns
$cluster
networking: {dnsDomain: cluster.local, serviceSubnet: $services, podSubnet: $pods}
etcd:
$etcd
apiServer:
  extraVolumes: [$apiserver_volumes]
  certSANs:
$(each '  - "%s"\n' kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster.local \
	10.233.0.1 localhost 127.0.0.1 ::1 $names $CPS $CP_NAMES)
$(printf '%s\n' anonymous-auth=True authorization-mode=Node,RBAC "bind-address=$everywhere" "apiserver-count=$(echo "$CPS" | wc -w)" \
	endpoint-reconciler-type=lease service-node-port-range=30000-32767 profiling=False request-timeout=1m0s \
	kubelet-preferred-address-types=InternalDNS,InternalIP,Hostname,ExternalDNS,ExternalIP enable-aggregator-routing=False \
	storage-backend=etcd3 allow-privileged=true "encryption-provider-config=$K/ssl/secrets_encryption.yaml" "$apiserver" | arguments)
controllerManager:
$(printf '%s\n' node-monitor-grace-period=40s node-monitor-period=5s "$manager" profiling=False \
	terminated-pod-gc-threshold=12500 "bind-address=$everywhere" configure-cloud-routes=false | arguments)
scheduler:
  extraVolumes: [$scheduler_volumes]
$(printf '%s\n' "bind-address=$everywhere" profiling=False "$scheduler" | arguments)
$upgrade
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clusterCIDR: $pods
mode: iptables
metricsBindAddress: 127.0.0.1:10249
conntrack: {maxPerCore: 0, min: 131072, tcpCloseWaitTimeout: 1h0m0s, tcpEstablishedTimeout: 24h0m0s}
$proxy
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
clusterDNS: [$pods_dns]
END
