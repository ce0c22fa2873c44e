apiVersion: v1
kind: ServiceAccount
metadata: {name: nodelocaldns, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nodelocaldns, namespace: kube-system}
data:
  Corefile: "cluster.local {\n    errors\n    bind 169.254.25.10\n    cache {\n        success 9984 30\n        denial 9984 5\n    }\n    forward . 10.233.0.3 {\n        force_tcp\n    }\n    prometheus {$NODE_IP}:9253\n    loop\n    reload\n    health 169.254.25.10:9254\n}\nin-addr.arpa ip6.arpa {\n    errors\n    bind 169.254.25.10\n    cache 30\n    forward . 10.233.0.3 {\n        force_tcp\n    }\n    prometheus {$NODE_IP}:9253\n    loop\n    reload\n}\na.example {\n    errors\n    bind 169.254.25.10\n    rewrite name b.example a.example\n    forward . 192.0.2.1\n    prometheus {$NODE_IP}:9253\n    loop\n    reload\n}\n. {\n    errors\n    bind 169.254.25.10\n    cache 30\n    forward . /etc/resolv.conf\n    prometheus {$NODE_IP}:9253\n    loop\n    reload\n}\n"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodelocaldns
  namespace: kube-system
  labels: {k8s-app: kube-dns}
spec:
  selector:
    matchLabels: {k8s-app: "node-local-dns" }
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 20%}
  template:
    metadata:
      labels: {k8s-app: "node-local-dns" }
      # No digest of the Corefile: the cache reloads it, and a restart would leave its node without DNS for a moment.
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9253"
    spec:
      serviceAccountName: nodelocaldns
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      terminationGracePeriodSeconds: 5
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations:
      - operator: Exists
      containers:
      - name: node-cache
        image: "registry.k8s.io/dns/k8s-dns-node-cache:1.25.0"
        imagePullPolicy: "IfNotPresent"
        args: [-localip, "169.254.25.10", -conf, /etc/coredns/Corefile, -upstreamsvc, coredns]
        env:
        - name: NODE_IP
          valueFrom:
            fieldRef: {fieldPath: status.hostIP}
        resources: {"limits":{"memory":"200Mi"},"requests":{"cpu":"100m","memory":"70Mi"}}
        securityContext:
          capabilities: {add: [NET_ADMIN]}
        ports:
        - {name: metrics, containerPort: 9253, protocol: TCP}
        livenessProbe:
          httpGet: {host: "169.254.25.10", path: /health, port: 9254 }
          timeoutSeconds: 5
          failureThreshold: 10
        readinessProbe:
          httpGet: {host: "169.254.25.10", path: /health, port: 9254 }
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 10
        volumeMounts:
        - {name: config-volume, mountPath: /etc/coredns}
        - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
      - name: config-volume
        configMap: {name: nodelocaldns}
      - name: xtables-lock
        hostPath: {path: /run/xtables.lock, type: FileOrCreate}
