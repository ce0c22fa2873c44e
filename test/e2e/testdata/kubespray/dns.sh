# CoreDNS, its autoscaler and the DNS cache in the layout of Kubespray 2.30, which keeps no file of them.
reconcile="addonmanager.kubernetes.io/mode: Reconcile"
role_labels=$reconcile
labels="{k8s-app: kube-dns, kubernetes.io/name: coredns, $reconcile}"
linux="nodeSelector: {kubernetes.io/os: linux}"
patient="timeoutSeconds: 5, failureThreshold: 10"

# ports METRICS prints a name server's ports.
ports() {
	echo "ports: [{name: dns, containerPort: 53, protocol: UDP}, {name: dns-tcp, containerPort: 53}, {name: metrics, containerPort: $1}]"
}

# config NAME prints a ConfigMap whose Corefile is the input.
config() {
	cat <<END
---
apiVersion: v1
kind: ConfigMap
metadata: {name: $1, namespace: kube-system, labels: {addonmanager.kubernetes.io/mode: EnsureExists}}
data:
  Corefile: |
END
	sed 's/^/    /'
}

# zone NAME DIRECTIVE... prints what the cache does with the names of one zone.
zone() {
	echo "$1:53 {"
	shift
	each '    %b\n' errors reload loop "bind $cache" "prometheus :9253" "$@"
	echo "}"
}

manifests() {
	account coredns system:coredns 'apiGroups: [""], resources: [endpoints, services, pods, namespaces], verbs: [list, watch]' \
		'apiGroups: [""], resources: [nodes], verbs: [get]' \
		'apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]'
	echo ---
	account dns-autoscaler system:dns-autoscaler 'apiGroups: [""], resources: [nodes], verbs: [list, watch]' \
		'apiGroups: [""], resources: [replicationcontrollers/scale], verbs: [get, update]' \
		'apiGroups: [extensions, apps], resources: [deployments/scale, replicasets/scale], verbs: [get, update]' \
		'apiGroups: [""], resources: [configmaps], verbs: [get, create]'
	config coredns <<END
.:53 {
$(each '    %s\n' errors ready loop reload loadbalance "cache 30" "prometheus :9153")
    health {
        lameduck 5s
    }
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . /etc/resolv.conf {
        prefer_udp
        max_concurrent 1000
    }
}
END
	to_coredns="forward . $dns {\n        force_tcp\n    }"
	{
		zone cluster.local "$to_coredns" "health $cache:9254" "cache {\n        success 9984 30\n        denial 9984 5\n    }"
		zone in-addr.arpa "$to_coredns" "cache 30"
		zone ip6.arpa "$to_coredns" "cache 30"
		zone . "forward . /etc/resolv.conf" "cache 30"
	} | config nodelocaldns
	cat <<END
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: nodelocaldns, namespace: kube-system, labels: {$reconcile}}}
---
apiVersion: v1
kind: Service
metadata:
  name: coredns
  namespace: kube-system
  labels: $labels
  annotations: {createdby: kubespray, prometheus.io/scrape: "true", prometheus.io/port: "9153"}
spec:
  clusterIP: $dns
  selector: {k8s-app: kube-dns}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}, {name: metrics, port: 9153}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system, labels: $labels}
spec:
  strategy: {rollingUpdate: {maxUnavailable: 1, maxSurge: 10%}}
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}, annotations: {createdby: kubespray, checksum/config: any}}
    spec:
      serviceAccountName: coredns
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      $linux
      tolerations: [{key: $taint, effect: NoSchedule}]
      securityContext: {seccompProfile: {type: RuntimeDefault}}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector: {matchExpressions: [{key: k8s-app, operator: In, values: [kube-dns]}]}
      volumes: [{name: config-volume, configMap: {name: coredns, items: [{key: Corefile, path: Corefile}]}}]
      containers:
      - name: coredns
        image: $coredns
        args: [-conf, /etc/coredns/Corefile]
        volumeMounts: [{name: config-volume, mountPath: /etc/coredns}]
        resources: {limits: {memory: 300Mi}, requests: {cpu: 100m, memory: 70Mi}}
        $(ports 9153)
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {add: [NET_BIND_SERVICE], drop: [all]}
        livenessProbe: {httpGet: {path: /health, port: 8080}, $patient}
        readinessProbe: {httpGet: {path: /ready, port: 8181}, $patient}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dns-autoscaler, namespace: kube-system, labels: {k8s-app: dns-autoscaler, $reconcile}}
spec:
  selector: {matchLabels: {k8s-app: dns-autoscaler}}
  template:
    metadata: {labels: {k8s-app: dns-autoscaler}}
    spec:
      serviceAccountName: dns-autoscaler
      priorityClassName: system-cluster-critical
      $linux
      tolerations: [{key: $taint, effect: NoSchedule}]
      securityContext: {seccompProfile: {type: RuntimeDefault}, fsGroup: 65534, supplementalGroups: [65534]}
      containers:
      - name: autoscaler
        image: $repo/cpa/cluster-proportional-autoscaler:v1.8.8
        command:
        - /cluster-proportional-autoscaler
$(each '        - --%s\n' target=Deployment/coredns namespace=kube-system configmap=dns-autoscaler logtostderr=true v=2 \
		'default-params={"linear":{"preventSinglePointFailure":true,"coresPerReplica":256,"nodesPerReplica":16,"min":2}}')
        resources: {requests: {cpu: 20m, memory: 10Mi}}
        readinessProbe: {httpGet: {path: /healthz, port: 8080}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nodelocaldns, namespace: kube-system, labels: {k8s-app: kube-dns, $reconcile}}
spec:
  selector: {matchLabels: {k8s-app: node-local-dns}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 20%}}
  template:
    metadata:
      labels: {k8s-app: node-local-dns}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9253", checksum/config: any}
    spec:
      serviceAccountName: nodelocaldns
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      terminationGracePeriodSeconds: 0
      $linux
      tolerations: [{operator: Exists, effect: NoSchedule}, {operator: Exists, effect: NoExecute}]
      volumes:
      - {name: config-volume, configMap: {name: nodelocaldns, items: [{key: Corefile, path: Corefile}]}}
      - {name: xtables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
      containers:
      - name: node-cache
        image: $repo/dns/k8s-dns-node-cache:1.25.0
        args: [-localip, $cache, -conf, /etc/coredns/Corefile, -upstreamsvc, coredns]
        volumeMounts: [{name: config-volume, mountPath: /etc/coredns}, {name: xtables-lock, mountPath: /run/xtables.lock}]
        resources: {limits: {memory: 200Mi}, requests: {cpu: 100m, memory: 70Mi}}
        $(ports 9253)
        securityContext: {capabilities: {add: [NET_ADMIN]}}
$(each "        %sProbe: {httpGet: {host: $cache, path: /health, port: 9254}, $patient}\n" liveness readiness)
END
}
manifests | kubectl apply -f -
kubectl -n kube-system wait deployment coredns --for 'jsonpath={.status.readyReplicas}=2' --timeout 170s
