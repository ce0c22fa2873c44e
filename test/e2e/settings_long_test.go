//go:build e2e && long

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"testing"
)

// manySettings are those that TestChanges installs with.
const manySettings = `
http_proxy: http://` + bridge + `:3128
https_proxy: http://` + bridge + `:3128
containerd_registries: {mirrored.example: "http://` + bridge + `:5000"}
kubernetes_audit: true
supplementary_addresses_in_ssl_keys: [api.cluster.example]
kube_encrypt_secret_data: false
kubeadm_patches:
- target: kube-scheduler
  patch: {spec: {containers: [{name: kube-scheduler, env: [{name: PATCHED, value: by-inventory}]}]}}
`

// verified returns the certificate of a server, if the cluster's CA has issued it for that name.
func (l *lab) verified(t *testing.T, server, name string) func(context.Context) (*x509.Certificate, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(l.sh(t, "cp1", "cat /etc/kubernetes/ssl/ca.crt")))
	return func(ctx context.Context) (*x509.Certificate, error) {
		conn, err := l.dial(ctx, "tcp", server)
		if err != nil {
			return nil, err
		}
		defer func() { _ = conn.Close() }()
		client := tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: name})
		if err := client.HandshakeContext(ctx); err != nil {
			return nil, err
		}
		return client.ConnectionState().PeerCertificates[0], nil
	}
}

func (l *lab) settingsTakeEffect(t *testing.T) {
	// No such registry exists, so only its mirror can give the image.
	mirrored := server("mirrored", 1, "worker1")
	mirrored.Spec.Template.Spec.Containers[0].Image = "mirrored.example/lab/probe:1"
	l.deploy(t, mirrored)

	var audited string
	for _, host := range numbered("cp", l.controlPlanes) {
		_, err := l.verified(t, address(host)+":6443", "api.cluster.example")(t.Context())
		must(t, err)
		contains(t, "the scheduler's environment", l.sh(t, host, `cat /proc/$(ps -o pid= -C kube-scheduler | tr -d ' ')/environ`), "PATCHED=by-inventory")
		audited += l.sh(t, host, `grep -h '"verb":"create".*"resource":"deployments"' /var/log/kubernetes/audit/*.log || :`)
	}
	contains(t, "the audit logs", audited, `"name":"mirrored"`)
}

func (l *lab) servingCertificateRotates(t *testing.T) {
	for _, host := range l.hosts() {
		for _, name := range []string{host, address(host)} {
			_, err := l.verified(t, address(host)+":10250", name)(t.Context())
			must(t, err)
		}
	}
	equal(t, "requests that wait", l.sh(t, "cp1", "kubectl --kubeconfig "+adminConf+" get csr | grep Pending || :"), "")

	// Without one, the kubelet makes the request that it would make to rotate. spray does not run again.
	served := l.verified(t, address("worker2")+":10250", "worker2")
	old := obtain(t, "the first certificate", served)
	l.sh(t, "worker2", "rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet")
	eventually(t, "a control plane to approve the next", func(ctx context.Context) error {
		now, err := served(ctx)
		if err == nil && now.Equal(old) {
			err = errors.New("it serves the old one")
		}
		return err
	})
}
