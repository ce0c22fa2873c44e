{{if not .Server.Suffix -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:coredns"}
rules:
- {apiGroups: [""], resources: [endpoints, services, pods, namespaces], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:coredns"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:coredns"}
subjects:
- {kind: ServiceAccount, name: coredns, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: {{quote .Corefile}}
{{- with .DNS.Options.Hosts}}
  hosts: {{quote .}}
{{- end}}
---
{{end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{quote .Server.Service}}
  namespace: kube-system
  labels: {k8s-app: {{quote .Server.App}}, kubernetes.io/name: {{.Server.Deployment}} }
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9153"}
spec:
  clusterIP: {{quote .Server.IP.String}}
  selector: {k8s-app: {{quote .Server.App}} }
  ports:
  - {name: dns, port: 53, protocol: UDP}
  - {name: dns-tcp, port: 53, protocol: TCP}
  - {name: metrics, port: 9153, protocol: TCP}
{{- if .Budget}}
---
apiVersion: {{.Release.PolicyAPI}}
kind: PodDisruptionBudget
metadata: {name: {{.Server.Deployment}}, namespace: kube-system}
spec:
  maxUnavailable: {{.DNS.MaxUnavailable}}
  selector:
    matchLabels: {k8s-app: {{quote .Server.App}} }
{{- end}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{.Server.Deployment}}
  namespace: kube-system
  labels: {k8s-app: {{quote .Server.App}} }
spec:
{{- if .Replicas}}
  replicas: {{.Replicas}}
{{- end}}
  selector:
    matchLabels: {k8s-app: {{quote .Server.App}} }
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 1, maxSurge: 10%}
  template:
    metadata:
      labels: {k8s-app: {{quote .Server.App}} }
      annotations:
        {{quote .Mark}}: {{quote .Digest}}
{{- if .Release.Kubernetes.AtLeast 1 19}}
    spec:
      securityContext:
        seccompProfile: {type: RuntimeDefault}
{{- else}}
        seccomp.security.alpha.kubernetes.io/pod: runtime/default
    spec:
{{- end}}
      serviceAccountName: coredns
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      nodeSelector: {{.Pod.NodeSelector}}
      tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: node-role.kubernetes.io/master, effect: NoSchedule}
      - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      # A cloud controller that has yet to be installed may need names.
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
{{- range .Pod.Tolerations}}
      - {{.}}
{{- end}}
{{- if .Pod.Affinity}}
      affinity: {{.Pod.Affinity}}
{{- else}}
      affinity:
        podAntiAffinity:
{{- if .Apart}}
          # Required, not preferred: else all replicas land on the node that is Ready first.
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {k8s-app: {{quote .Server.App}} }
{{- else}}
          # There may be more replicas than nodes that can take them.
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {k8s-app: {{quote .Server.App}} }
{{- end}}
{{- end}}
      containers:
      - name: coredns
        image: {{quote .Images.CoreDNS}}
        imagePullPolicy: {{quote .Images.PullPolicy}}
        args: [-conf, /etc/coredns/Corefile]
        ports:
        - {name: dns, containerPort: 53, protocol: UDP}
        - {name: dns-tcp, containerPort: 53, protocol: TCP}
        - {name: metrics, containerPort: 9153, protocol: TCP}
        resources: {{.Pod.Resources}}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
        livenessProbe:
          httpGet: {path: /health, port: 8080}
          timeoutSeconds: 5
          failureThreshold: 10
        readinessProbe:
          httpGet: {{if .Has.Ready}}{path: /ready, port: 8181}{{else}}{path: /health, port: 8080}{{end}}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 10
        volumeMounts:
        - {name: config-volume, mountPath: /etc/coredns, readOnly: true}
{{- with .UpstreamFile}}
        - {name: upstreams, mountPath: /etc/resolv.conf, readOnly: true}
{{- end}}
      volumes:
{{- with .UpstreamFile}}
      - name: upstreams
        hostPath: {path: {{quote .}}, type: File}
{{- end}}
      - name: config-volume
        configMap: {name: coredns}
