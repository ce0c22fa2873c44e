# flannel and CoreDNS in the layout of Kubespray 2.11.
account flannel flannel 'apiGroups: [""], resources: [pods], verbs: [get]' 'apiGroups: [""], resources: [nodes], verbs: [get, list, watch]' \
	'apiGroups: [""], resources: [nodes/status], verbs: [patch]' | put 644 $K/cni-flannel-rbac.yml

# Like the real one, this plugin configures each node that it lands on. The lab has no shim for flannel, so a hook
# writes a bridge's configuration; and the image has no sleep, so it borrows the host's.
put 644 $K/cni-flannel.yml <<END
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel-cfg, namespace: kube-system, labels: {tier: node, app: flannel}}
data:
  net-conf.json: '{"Network": "$pods", "Backend": {"Type": "vxlan", "VNI": 1, "Port": 8472}}'
  install-cni.sh: |
    until [ -s /run/flannel/subnet.env ]; do /opt/sleep 0.2; done
    . /run/flannel/subnet.env
    printf '{"name": "cbr0", "cniVersion": "0.3.1", "plugins": [
      {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "mtu": %s,
       "ipam": {"type": "host-local", "subnet": "%s.0/24"}},
      {"type": "portmap", "capabilities": {"portMappings": true}}]}\n' \\
      "\$FLANNEL_MTU" "\${FLANNEL_SUBNET%.*}" >/etc/cni/net.d/10-flannel.conflist
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-flannel, namespace: kube-system, labels: {tier: node, app: flannel}}
spec:
  selector: {matchLabels: {app: flannel}}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 20%}}
  template:
    metadata: {labels: {tier: node, app: flannel}}
    spec:
      priorityClassName: system-node-critical
      serviceAccountName: flannel
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
      - name: kube-flannel
        image: $flannel
        command: [/opt/bin/flanneld, --ip-masq, --kube-subnet-mgr]
        lifecycle: {postStart: {exec: {command: [/bin/sh, /etc/kube-flannel/install-cni.sh]}}}
        resources: {requests: {cpu: 150m, memory: 64M}}
        securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: KUBE_FEATURE_WatchListClient, value: "false"}
        volumeMounts:
        - {name: run, mountPath: /run/flannel}
        - {name: flannel-cfg, mountPath: /etc/kube-flannel}
        - {name: cni, mountPath: /etc/cni/net.d}
        - {name: sleep, mountPath: /opt/sleep, readOnly: true}
      volumes:
      - {name: run, hostPath: {path: /run/flannel, type: DirectoryOrCreate}}
      - {name: flannel-cfg, configMap: {name: kube-flannel-cfg}}
      - {name: cni, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
      - {name: sleep, hostPath: {path: /usr/bin/sleep, type: File}}
END

account coredns system:coredns 'apiGroups: [""], resources: [endpoints, services, pods, namespaces], verbs: [list, watch]' \
	'apiGroups: [""], resources: [nodes], verbs: [get]' \
	'apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]' | put 644 $K/coredns-sa.yml

labels="{k8s-app: kube-dns, kubernetes.io/name: coredns, addonmanager.kubernetes.io/mode: Reconcile}"
put 644 $K/coredns-deployment.yml <<END
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system, labels: {addonmanager.kubernetes.io/mode: EnsureExists}}
data:
  Corefile: |
    .:53 {
        errors
        health
        ready
        kubernetes cluster.local in-addr.arpa ip6.arpa {
          pods insecure
          fallthrough in-addr.arpa ip6.arpa
        }
        prometheus :9153
        forward . /etc/resolv.conf {
          prefer_udp
        }
        cache 30
        loop
        reload
        loadbalance
    }
---
apiVersion: v1
kind: Service
metadata: {name: coredns, namespace: kube-system, labels: $labels, annotations: {createdby: kubespray}}
spec:
  clusterIP: $dns
  selector: {k8s-app: kube-dns}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}, {name: metrics, port: 9153, protocol: TCP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system, labels: $labels}
spec:
  replicas: 2
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 10%}}
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}, annotations: {createdby: kubespray}}
    spec:
      serviceAccountName: coredns
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      nodeSelector: {beta.kubernetes.io/os: linux}
      tolerations: [{key: $taint, effect: NoSchedule}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {k8s-app: kube-dns}}}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 100, preference: {matchExpressions: [{key: $taint, operator: In, values: [""]}]}}
      volumes: [{name: config-volume, configMap: {name: coredns, items: [{key: Corefile, path: Corefile}]}}]
      containers:
      - name: coredns
        image: $coredns
        args: [-conf, /etc/coredns/Corefile]
        volumeMounts: [{name: config-volume, mountPath: /etc/coredns}]
        resources: {limits: {memory: 300Mi}, requests: {cpu: 100m, memory: 70Mi}}
        ports:
        - {name: dns, containerPort: 53, protocol: UDP}
        - {name: dns-tcp, containerPort: 53, protocol: TCP}
        - {name: metrics, containerPort: 9153, protocol: TCP}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {add: [NET_BIND_SERVICE], drop: [all]}
        livenessProbe: {httpGet: {path: /health, port: 8080}, timeoutSeconds: 5, failureThreshold: 10}
        readinessProbe: {httpGet: {path: /ready, port: 8181}, timeoutSeconds: 5, failureThreshold: 10}
END
# flanneld finds the API by its Service.
kubectl -n kube-system rollout status daemonset kube-proxy
kubectl apply $(each '-f %s ' $K/cni-flannel*.yml $K/coredns-*.yml)
