apiVersion: v1
kind: ServiceAccount
metadata: {name: dns-autoscaler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:dns-autoscaler"}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [apps, extensions], resources: [deployments/scale], resourceNames: [coredns, coredns-secondary], verbs: [get, update]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [dns-autoscaler, dns-autoscaler-secondary], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:dns-autoscaler"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:dns-autoscaler"}
subjects:
- {kind: ServiceAccount, name: dns-autoscaler, namespace: kube-system}
{{- range .Servers}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dns-autoscaler{{.Suffix}}
  namespace: kube-system
  annotations: { {{quote $.Mark}}: {{quote $.Digest}} }
data:
  linear: {{quote $.Linear}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dns-autoscaler{{.Suffix}}
  namespace: kube-system
  labels: {k8s-app: dns-autoscaler{{.Suffix}} }
spec:
  selector:
    matchLabels: {k8s-app: dns-autoscaler{{.Suffix}} }
  template:
    metadata:
      labels: {k8s-app: dns-autoscaler{{.Suffix}} }
    spec:
      serviceAccountName: dns-autoscaler
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        fsGroup: 65534
{{- if $.Release.Kubernetes.AtLeast 1 19}}
        seccompProfile: {type: RuntimeDefault}
{{- end}}
      nodeSelector: {{$.Pod.NodeSelector}}
      tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: node-role.kubernetes.io/master, effect: NoSchedule}
      - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
{{- range $.Pod.Tolerations}}
      - {{.}}
{{- end}}
{{- with $.Pod.Affinity}}
      affinity: {{.}}
{{- end}}
      containers:
      - name: autoscaler
        image: {{quote $.Image}}
        imagePullPolicy: {{quote $.Images.PullPolicy}}
        command:
        - /cluster-proportional-autoscaler
        - --namespace=kube-system
        - --target=Deployment/coredns{{.Suffix}}
        - --configmap=dns-autoscaler{{.Suffix}}
        - {{printf "--default-params={\"linear\":%s}" $.Linear | quote}}
        - --logtostderr=true
        - --v=2
        resources: {{$.Pod.Resources}}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
{{- end}}
