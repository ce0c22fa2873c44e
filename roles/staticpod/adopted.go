package staticpod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
)

// Adopted returns the step that waits until a node's static pods are those that its kubelet wants.
//
// A static pod's identity is a hash that includes the kubelet's defaults. So a kubelet of another
// version may replace the pod some seconds after it starts, while the old one still looks healthy.
func Adopted(api *kube.API, node string, timeout time.Duration) engine.Step {
	return engine.Until("the new kubelet to take over the static pods", timeout, func(ctx context.Context, host engine.Observer) error {
		body, err := api.Kubelet(ctx, node, "pods")
		if err != nil {
			return fmt.Errorf("it does not list them yet: %w", err)
		}
		var pods corev1.PodList
		if err := json.Unmarshal(body, &pods); err != nil {
			return err
		}
		script, wanted := "", ""
		for _, pod := range pods.Items {
			if pod.Annotations["kubernetes.io/config.source"] == "file" {
				wanted += engine.Sh(" -e %s", string(pod.UID)).Script
				// The directory of a pod's logs comes with its sandbox.
				script += engine.Sh(`set -- /var/log/pods/*%s; [ -d "$1" ] || { echo %s; exit 1; }`+"\n", string(pod.UID), pod.Name+" is being replaced").Script
			}
		}
		if script == "" {
			return errors.New("it has not read their manifests yet")
		}
		// A pod that the kubelet no longer wants may outlast that. Its mounts tell whose a process is.
		script += `for m in /proc/[0-9]*/root` + markerPrefix + `*; do
	[ ! -d "$m" ] || grep -qsF` + wanted + ` "${m%/root/*}/mountinfo" || { echo an old one is still running; exit 1; }
done`
		_, err = host.Query(ctx, engine.Command{Script: script})
		return err
	})
}
