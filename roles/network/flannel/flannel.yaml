apiVersion: v1
kind: ServiceAccount
metadata: {name: flannel, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: flannel}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: flannel}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flannel}
subjects:
- {kind: ServiceAccount, name: flannel, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel-cfg, namespace: kube-system}
data:
  net-conf.json: {{quote .Config}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-flannel
  namespace: kube-system
  labels: {k8s-app: flannel}
spec:
  selector:
    matchLabels: {k8s-app: flannel}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      labels: {k8s-app: flannel}
      annotations: { {{quote .Mark}}: {{quote .Digest}} }
    spec:
      serviceAccountName: flannel
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: { {{quote .Release.OSLabel}}: linux }
      tolerations:
      - operator: Exists
      containers:
      - name: kube-flannel
        image: {{quote .Images.Flannel}}
        imagePullPolicy: {{quote .Images.PullPolicy}}
        command: [/opt/bin/flanneld, --kube-subnet-mgr, --ip-masq{{range .Interfaces}}, {{quote .}}{{end}}]
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: NODE_IP
          valueFrom:
            fieldRef: {fieldPath: status.hostIP}
        # Straight to the API, so that the network does not wait for kube-proxy.
        - {name: KUBERNETES_SERVICE_HOST, value: {{quote .APIHost}}}
        - {name: KUBERNETES_SERVICE_PORT, value: {{quote .APIPort}}}
        # An API server before 1.19 neither refuses a streamed list nor ever finishes one.
        - {name: KUBE_FEATURE_WatchListClient, value: "false"}
        resources: {{.Resources}}
        securityContext:
          capabilities:
            add: [NET_ADMIN, NET_RAW]
        volumeMounts:
        - {name: run, mountPath: /run/flannel}
        - {name: config, mountPath: /etc/kube-flannel}
        - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
      - name: run
        hostPath: {path: /run/flannel, type: DirectoryOrCreate}
      - name: config
        configMap: {name: kube-flannel-cfg}
      - name: xtables-lock
        hostPath: {path: /run/xtables.lock, type: FileOrCreate}
