apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-router, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kube-router}
rules:
- {apiGroups: [""], resources: [endpoints, namespaces, nodes, pods, services], verbs: [get, list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kube-router}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-router}
subjects:
- {kind: ServiceAccount, name: kube-router, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-router
  namespace: kube-system
  labels: {k8s-app: kube-router, tier: node}
spec:
  # A selector cannot change, so it is that of the publisher's manifests.
  selector:
    matchLabels: {k8s-app: kube-router, tier: node}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 20%}
  template:
    metadata:
      labels: {k8s-app: kube-router, tier: node}
{{- if .MetricsPort}}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "{{.MetricsPort}}", prometheus.io/path: {{quote .MetricsPath}} }
{{- end}}
    spec:
      serviceAccountName: kube-router
      priorityClassName: system-node-critical
      hostNetwork: true
{{- if .ServiceProxy}}
      # The service proxy enters pods' network namespaces.
      hostPID: true
{{- end}}
{{- if .RuntimeSocket}}
      hostIPC: true
{{- end}}
      dnsPolicy: {{.DNSPolicy}}
      terminationGracePeriodSeconds: 10
      nodeSelector: { {{quote .Release.OSLabel}}: linux }
      tolerations:
      - operator: Exists
      containers:
      - name: kube-router
        image: {{quote .Image}}
        imagePullPolicy: {{quote .Images.PullPolicy}}
        args:
{{- range .Args}}
        - {{quote .}}
{{- end}}
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        # Straight to the API, since there may be no kube-proxy.
        - {name: KUBERNETES_SERVICE_HOST, value: {{quote .APIHost}}}
        - {name: KUBERNETES_SERVICE_PORT, value: {{quote .APIPort}}}
        startupProbe:
          httpGet: {host: 127.0.0.1, port: 20244, path: /healthz}
          periodSeconds: 1
          failureThreshold: 300
        livenessProbe:
          httpGet: {host: 127.0.0.1, port: 20244, path: /healthz}
          periodSeconds: 30
          timeoutSeconds: 10
        resources:
          requests: {cpu: 100m, memory: 128Mi}
        securityContext: {privileged: true}
        volumeMounts:
        - {name: lib-modules, mountPath: /lib/modules, readOnly: true}
        - {name: xtables-lock, mountPath: /run/xtables.lock}
{{- if .RuntimeSocket}}
        - {name: runtime, mountPath: {{quote .RuntimeSocket}}, readOnly: true}
{{- end}}
      volumes:
      - name: lib-modules
        hostPath: {path: /lib/modules}
      - name: xtables-lock
        hostPath: {path: /run/xtables.lock, type: FileOrCreate}
{{- if .RuntimeSocket}}
      - name: runtime
        hostPath: {path: {{quote .RuntimeSocket}}, type: Socket}
{{- end}}
