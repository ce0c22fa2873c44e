package network

import (
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
)

func TestThePluginsRulesInTheKernelsChainsGo(t *testing.T) {
	const saved = `*raw
-A PREROUTING -d 169.254.25.10/32 -p udp -m udp --dport 53 -j NOTRACK
-A PREROUTING -d 169.254.25.100/32 -j NOTRACK
COMMIT
*filter
:cali-FORWARD - [0:0]
:WEAVER - [0:0]
-A FORWARD -m comment --comment "cali:wUHhoiAYhphO9Mso" -j cali-FORWARD
-A FORWARD -m comment --comment "cali:S93hcgKJrXEqnTfs" -m mark --mark 0x10000/0x10000 -j ACCEPT
-A FORWARD -i weave ! -o weave -j ACCEPT
-A FORWARD -i weaver0 -j WEAVER
COMMIT
`
	const want = `*raw
-D PREROUTING -d 169.254.25.10/32 -p udp -m udp --dport 53 -j NOTRACK
COMMIT
*filter
-D FORWARD -m comment --comment "cali:wUHhoiAYhphO9Mso" -j cali-FORWARD
-D FORWARD -m comment --comment "cali:S93hcgKJrXEqnTfs" -m mark --mark 0x10000/0x10000 -j ACCEPT
-D FORWARD -i weave ! -o weave -j ACCEPT
-F cali-FORWARD
-X cali-FORWARD
COMMIT
`
	if got := string(traces.ruleDeletions(saved, []string{"169.254.25.10/32"})); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestOnlyThePluginsFilesAreDeleted(t *testing.T) {
	const dir = "/etc/cni/net.d/"
	host := stepstest.New(t)
	host.Write(map[string]string{dir + "50-site.conf": `{"name": "site"}`, "/var/lib/cni/networks/site/10.0.0.2": ""})
	host.Converge(NoteConfigs())
	host.Write(map[string]string{
		dir + "10-custom.conflist": `{"name": "custom"}`, "/var/lib/cni/networks/custom/10.233.64.2": "", dir + "11-odd.conf": `{"name": ".."}`,
		dir + "87-podman.conflist": `{"name": "podman"}`, dir + "calico-kubeconfig": "", "/opt/cni/bin/calico": "", "/opt/cni/bin/site": "",
	})
	host.Converge(engine.StepFunc(planFiles))
	host.Want("echo $(ls "+dir+") $(ls /var/lib/cni/networks) $(ls /opt/cni/bin)", "50-site.conf 87-podman.conflist site site")
}
