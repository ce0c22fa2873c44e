apiVersion: v1
kind: ServiceAccount
metadata: {name: {{.Name}}, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{.Name}} }
rules:
- {apiGroups: [""], resources: [namespaces, nodes, pods, services], verbs: [get, list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{.Name}} }
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{.Name}} }
subjects:
- {kind: ServiceAccount, name: {{.Name}}, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{.Name}}
  namespace: kube-system
  labels: {k8s-app: {{.Name}} }
spec:
  selector:
    matchLabels: {k8s-app: {{.Name}} }
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      labels: {k8s-app: {{.Name}} }
    spec:
      serviceAccountName: {{.Name}}
      priorityClassName: system-node-critical
      hostNetwork: true
      terminationGracePeriodSeconds: 10
      nodeSelector: { {{quote .Release.OSLabel}}: linux }
      tolerations:
      - operator: Exists
      containers:
      - name: kube-router
        image: {{quote .Image}}
        imagePullPolicy: {{quote .Images.PullPolicy}}
        args:
        - --run-firewall=true
        - --run-router=false
        - --run-service-proxy=false
        - --enable-cni=false
        - --hostname-override=$(NODE_NAME)
{{- range .Families}}
        - {{quote .}}
{{- end}}
        - --service-node-port-range={{.Network.NodePorts}}
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        # It restores the whole filter table, which would undo kube-proxy's first sync for good. So it reaches the API
        # through the Service, which works only after that sync, unless there is no kube-proxy.
{{- if not .KubeProxy.Enabled}}
        - {name: KUBERNETES_SERVICE_HOST, value: {{quote .APIHost}}}
        - {name: KUBERNETES_SERVICE_PORT, value: {{quote .APIPort}}}
{{- end}}
        startupProbe:
          httpGet: {host: 127.0.0.1, port: 20244, path: /healthz}
          periodSeconds: 1
          failureThreshold: 300
        livenessProbe:
          httpGet: {host: 127.0.0.1, port: 20244, path: /healthz}
          periodSeconds: 30
          timeoutSeconds: 10
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        securityContext:
          capabilities:
            add: [NET_ADMIN, NET_RAW]
        volumeMounts:
        - {name: ran, mountPath: {{.RanDir}}, readOnly: true}
        - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
      # Shows spray that the node may have rules to delete.
      - name: ran
        hostPath: {path: {{.RanDir}}, type: DirectoryOrCreate}
      - name: xtables-lock
        hostPath: {path: /run/xtables.lock, type: FileOrCreate}
