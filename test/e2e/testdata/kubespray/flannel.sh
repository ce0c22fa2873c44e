# flannel in the layout of Kubespray 2.30, with one DaemonSet for each architecture, and two objects of Kubespray's own.
put 640 $K/node-crb.yml <<END
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "kubespray:system:node"
  labels: {kubernetes.io/bootstrapping: rbac-defaults}
  annotations: {rbac.authorization.kubernetes.io/autoupdate: "true"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
END
put 640 $K/k8s-cluster-critical-pc.yml <<END
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: k8s-cluster-critical}, value: 1000000000, globalDefault: false}
END

account flannel flannel 'apiGroups: [""], resources: [pods], verbs: [get]' 'apiGroups: [""], resources: [nodes], verbs: [get, list, watch]' \
	'apiGroups: [""], resources: [nodes/status], verbs: [patch]' \
	'apiGroups: [networking.k8s.io], resources: [clustercidrs], verbs: [list, watch]' | put 644 $K/cni-flannel-rbac.yml

ipv6=${DUAL:+'"EnableIPv6": true, "IPv6Network": "'$pods6'", '}
put 644 $K/cni-flannel.yml <<END
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel-cfg, namespace: kube-system, labels: {tier: node, app: flannel}}
data:
  net-conf.json: '{"Network": "$pods4", "EnableIPv4": true, $ipv6"Backend": {"Type": "vxlan", "VNI": 1, "Port": 8472, "DirectRouting": false}}'
  cni-conf.json: |
    {"name": "cbr0", "cniVersion": "0.3.1", "plugins": [
      {"type": "flannel", "delegate": {"isDefaultGateway": true, "hairpinMode": true}},
      {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
for arch in amd64 arm64 arm ppc64le s390x; do
	name=kube-flannel-ds-$arch
	if [ $arch = amd64 ]; then name=kube-flannel; fi
	cat >>$K/cni-flannel.yml <<END
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: $name, namespace: kube-system, labels: {tier: node, app: flannel}}
spec:
  selector: {matchLabels: {app: flannel}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 20%}}
  template:
    metadata: {labels: {tier: node, app: flannel}}
    spec:
      priorityClassName: system-node-critical
      serviceAccountName: flannel
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - {key: kubernetes.io/os, operator: In, values: [linux]}
              - {key: kubernetes.io/arch, operator: In, values: [$arch]}
      initContainers:
      - name: install-cni-plugin
        image: docker.io/flannel/flannel-cni-plugin:v1.7.1-flannel1
        command: [cp]
        args: [-f, /flannel, /opt/cni/bin/flannel]
        volumeMounts: [{name: cni-plugin, mountPath: /opt/cni/bin}]
      - name: install-cni
        image: $flannel
        command: [cp]
        args: [-f, /etc/kube-flannel/cni-conf.json, /etc/cni/net.d/10-flannel.conflist]
        volumeMounts: [{name: cni, mountPath: /etc/cni/net.d}, {name: flannel-cfg, mountPath: /etc/kube-flannel/}]
      containers:
      - name: kube-flannel
        image: $flannel
        command: [/opt/bin/flanneld, --ip-masq, --kube-subnet-mgr]
        resources: {requests: {cpu: 150m, memory: 64M}, limits: {cpu: 300m, memory: 500M}}
        securityContext: {privileged: false, capabilities: {add: [NET_ADMIN, NET_RAW]}}
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: EVENT_QUEUE_DEPTH, value: "5000"}
        volumeMounts:
        - {name: run, mountPath: /run/flannel}
        - {name: flannel-cfg, mountPath: /etc/kube-flannel/}
        - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
      - {name: run, hostPath: {path: /run/flannel}}
      - {name: flannel-cfg, configMap: {name: kube-flannel-cfg}}
      - {name: cni, hostPath: {path: /etc/cni/net.d}}
      - {name: cni-plugin, hostPath: {path: /opt/cni/bin}}
      - {name: xtables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
END
done
# flanneld finds the API by its Service.
kubectl -n kube-system rollout status daemonset kube-proxy
kubectl apply $(each '-f %s ' $K/node-crb.yml $K/k8s-cluster-critical-pc.yml $K/cni-flannel*.yml)
