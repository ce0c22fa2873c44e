package kube

import (
	"context"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
)

// PluginsOnEtcd finds a Calico, Canal, Cilium or Contiv that keeps its data in etcd.
// It returns the settings that name etcd, by the namespace and name of their ConfigMap.
func PluginsOnEtcd(ctx context.Context, api core.CoreV1Interface) (map[string]string, error) {
	plugins := map[string]string{}
	for _, name := range []string{"calico-config", "canal-config", "cilium-config", "contiv-config"} {
		found, err := api.ConfigMaps("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
		if err != nil {
			return nil, err
		}
		for _, c := range found.Items {
			if text := c.Data["etcd_endpoints"] + c.Data["etcd-config"] + c.Data["contiv_etcd"]; text != "" || c.Data["kvstore"] == "etcd" {
				plugins[path.Join(c.Namespace, c.Name)] = text
			}
		}
	}
	return plugins, nil
}
