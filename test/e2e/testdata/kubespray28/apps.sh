kubectl -n kube-system get configmap kube-proxy -o yaml | sed 's|server: https://[0-9.]*:6443|server: https://localhost:6443|' | kubectl replace -f -
kubectl -n kube-system delete pods -l k8s-app=kube-proxy --force --grace-period 0

# account NAME RULES prints a service account with its rights.
account() {
	cat <<END
{apiVersion: v1, kind: ServiceAccount, metadata: {name: $1, namespace: kube-system}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $1}, rules: [$2]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $1}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $1}
subjects: [{kind: ServiceAccount, name: $1, namespace: kube-system}]
END
}

# flanneld stands in for calico-node, and does not start on a host that lacks Calico's certificates.
# CoreDNS has the labels that it has in Kubespray 2.8.
put 644 $K/apps.yml <<END
---
$(account calico-node '{apiGroups: [""], resources: [pods, nodes], verbs: [get, list, watch]}, {apiGroups: [""], resources: [nodes/status], verbs: [patch]}')
---
apiVersion: v1
kind: ConfigMap
metadata: {name: calico-config, namespace: kube-system}
data:
  etcd_endpoints: "$endpoints"
  net-conf.json: '{"Network": "$pods", "Backend": {"Type": "vxlan"}}'
---
apiVersion: extensions/v1beta1
kind: DaemonSet
metadata: {name: calico-node, namespace: kube-system, labels: {k8s-app: calico-node}}
spec:
  selector: {matchLabels: {k8s-app: calico-node}}
  template:
    metadata: {labels: {k8s-app: calico-node}}
    spec:
      priorityClassName: system-node-critical
      serviceAccountName: calico-node
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
      - name: calico-node
        image: $flannel
        command: [/bin/sh, -ec, 'for f in ca_cert.crt cert.crt key.pem; do test -s /calico-secrets/\$f; done; exec /opt/bin/flanneld --ip-masq --kube-subnet-mgr']
        securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: KUBE_FEATURE_WatchListClient, value: "false"}
        volumeMounts:
        - {name: run, mountPath: /run/flannel}
        - {name: config, mountPath: /etc/kube-flannel}
        - {name: etcd-certs, mountPath: /calico-secrets}
      volumes:
      - {name: run, hostPath: {path: /run/flannel}}
      - {name: config, configMap: {name: calico-config}}
      - {name: etcd-certs, hostPath: {path: /etc/calico/certs}}
---
$(account coredns '{apiGroups: [""], resources: [endpoints, services, pods, namespaces], verbs: [list, watch]}')
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    .:53 {
        health
        kubernetes cluster.local in-addr.arpa ip6.arpa
        forward . /etc/resolv.conf
    }
---
apiVersion: v1
kind: Service
metadata: {name: coredns, namespace: kube-system, labels: {k8s-app: coredns}}
spec:
  clusterIP: $dns
  selector: {k8s-app: coredns}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
---
apiVersion: extensions/v1beta1
kind: Deployment
metadata: {name: coredns, namespace: kube-system, labels: {k8s-app: coredns}}
spec:
  replicas: 2
  selector: {matchLabels: {k8s-app: coredns}}
  template:
    metadata: {labels: {k8s-app: coredns}}
    spec:
      serviceAccountName: coredns
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      tolerations: [{key: node-role.kubernetes.io/master, effect: NoSchedule}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {k8s-app: coredns}}}
      volumes: [{name: config, configMap: {name: coredns}}]
      containers:
      - name: coredns
        image: $repo/coredns:$COREDNS
        args: [-conf, /etc/coredns/Corefile]
        volumeMounts: [{name: config, mountPath: /etc/coredns}]
END
# flanneld finds the API by its Service.
until kubectl -n kube-system get daemonset kube-proxy -o 'jsonpath={.status.numberReady}' | grep -qx 3; do sleep 0.5; done
kubectl apply -f $K/apps.yml
