package journal

import (
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
)

func stepsOf(megabytes int) (all []engine.Step) {
	for _, node := range Nodes([]string{"sandbox"}, megabytes) {
		all = append(all, node.Steps...)
	}
	return all
}

// The sandbox is a real shell in namespaces of its own. Changes also checks that a second run does nothing.
func TestRestartsOnlyForAChange(t *testing.T) {
	host := stepstest.New(t)
	host.Stub("systemctl", "")
	host.Changes("create /var/log/journal\nwrite "+configFile+"\nrestart journald", stepsOf(500)...)
	host.Changes("write "+configFile+"\nrestart journald", stepsOf(200)...)
	host.Want("tail -n 1 "+configFile, "SystemMaxUse=200M")
}

func TestAFailedRestartIsStillOwed(t *testing.T) {
	host := stepstest.New(t)
	host.Stub("systemctl", "exit 1")
	if _, err := host.Try(stepsOf(500)...); err == nil {
		t.Fatal("the failure went unnoticed")
	}
	host.Stub("systemctl", "")
	host.Changes("restart journald", stepsOf(500)...)
}
