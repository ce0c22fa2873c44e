package ui

import (
	"strings"
	"testing"

	"github.com/spray/spray/engine"
)

func TestADryRunPrintsASharedDiffOnce(t *testing.T) {
	var out, errs screen
	p := New(&out, &errs, Options{})
	addresses := map[string][]string{"n1": {"10.0.0.1"}, "n2": {"10.0.0.2"}, "n3": {"10.0.0.3"}}
	p.SetAddresses(addresses)
	for _, host := range []string{"n2", "n3", "n1"} {
		pods := map[bool]string{false: "90", true: "50"}[host == "n3"]
		own := strings.NewReplacer("HOST", host, "IP", addresses[host][0], "PODS", pods).Replace
		p.Event(engine.Event{
			Kind: engine.EventChange, DryRun: true, Host: host, Step: "kubelet", Summary: "write /config",
			Diff:    own(" address: IP\n servers: 10.0.0.1,10.0.0.2\n-key: node-HOST-key.pem\n+maxPods: PODS\n"),
			Effects: []string{own("kubelet: maxPods: 110 -> PODS"), own("kubelet: key: node-HOST.pem -> unset")},
		})
		p.Event(engine.Event{Kind: engine.EventChange, DryRun: true, Host: host, Step: "kubelet", Summary: "restart kubelet", Disruptive: true})
	}
	p.Recap(&engine.Recap{DryRun: true})
	closed(t, p)
	same(t, &out, `would change: [n1, n2] kubelet: write /config
 address: <address>
 servers: 10.0.0.1,10.0.0.2
-key: node-<host>-key.pem
+maxPods: 90
would change: [n1, n2, n3] kubelet: restart kubelet (disruptive)
would change: [n3] kubelet: write /config
 address: 10.0.0.3
 servers: 10.0.0.1,10.0.0.2
-key: node-n3-key.pem
+maxPods: 50

Recap after 0s (dry run: nothing was changed)
  cluster  ok=0  changed=0  failed=0  skipped=0  unreachable=0

What will behave differently
  kubelet on n1, n2
    maxPods: 110 -> 90
  kubelet on n1, n2, n3
    key: node-<host>.pem -> unset
  kubelet on n3
    maxPods: 110 -> 50

What will restart
  restart kubelet on n1, n2, n3
`)
}
