{{if not .IsStandby -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodelocaldns, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nodelocaldns, namespace: kube-system}
data:
  Corefile: {{quote .Corefile}}
{{- with .StandbyCorefile}}
  Corefile-second: {{quote .}}
{{- end}}
{{- with .Hosts}}
  hosts: {{quote .}}
{{- end}}
---
{{end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{.Name}}
  namespace: kube-system
  labels: {k8s-app: kube-dns}
spec:
  selector:
    matchLabels: {k8s-app: {{quote .App}} }
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 20%}
  template:
    metadata:
      labels: {k8s-app: {{quote .App}} }
      # No digest of the Corefile: the cache reloads it, and a restart would leave its node without DNS for a moment.
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "{{.MetricsPort}}"
{{- with .Digest}}
        {{quote $.Mark}}: {{quote .}}
{{- end}}
    spec:
      serviceAccountName: nodelocaldns
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      terminationGracePeriodSeconds: {{.Grace}}
      nodeSelector: {{.Pod.NodeSelector}}
      tolerations:
      - operator: Exists
      containers:
      - name: node-cache
        image: {{quote .Image}}
        imagePullPolicy: {{quote .Cluster.Images.PullPolicy}}
        args: [-localip, {{quote .IP.String}}, -conf, /etc/coredns/Corefile{{if .IsStandby}}-second{{end}}, -upstreamsvc, coredns{{if .Standby}}, -skipteardown{{end}}]
{{- if .MetricsOnNode}}
        env:
        - name: NODE_IP
          valueFrom:
            fieldRef: {fieldPath: status.hostIP}
{{- end}}
        resources: {{.Pod.Resources}}
        securityContext:
          capabilities: {add: [NET_ADMIN]}
        ports:
        - {name: metrics, containerPort: {{.MetricsPort}}, protocol: TCP}
        livenessProbe:
          httpGet: {host: {{quote .IP.String}}, path: /health, port: {{.HealthPort}} }
          timeoutSeconds: 5
          failureThreshold: 10
        readinessProbe:
          httpGet: {host: {{quote .IP.String}}, path: /health, port: {{.HealthPort}} }
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 10
        volumeMounts:
        - {name: config-volume, mountPath: /etc/coredns}
        - {name: xtables-lock, mountPath: /run/xtables.lock}
{{- with .UpstreamFile}}
        - {name: upstreams, mountPath: /etc/resolv.conf, readOnly: true}
{{- end}}
      volumes:
{{- with .UpstreamFile}}
      - name: upstreams
        hostPath: {path: {{quote .}}, type: File}
{{- end}}
      - name: config-volume
        configMap: {name: nodelocaldns}
      - name: xtables-lock
        hostPath: {path: /run/xtables.lock, type: FileOrCreate}
