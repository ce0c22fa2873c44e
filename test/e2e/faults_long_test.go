//go:build e2e && long

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"
)

// TestManyFaults takes clusters through their life, one for each seed from $FAULT_SEED on, until $FAULT_TRIALS
// faults have struck. A seed has seven trials, and in five seeds each operation meets each fault.
func TestManyFaults(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("FAULT_SEED"), "1"), 10, 32)
	must(t, err)
	trials, err := strconv.Atoi(cmp.Or(os.Getenv("FAULT_TRIALS"), "6"))
	must(t, err)
	s := shape{name: "many-faults", controlPlanes: 3, workers: 2, versions: []string{"1.33.4", "1.34.3"}}
	all, noWorker := s.hosts(), without(s.hosts(), "worker2")
	least := without(noWorker, "cp3")
	life := []operation{
		{"cluster", []string{"cluster"}, noWorker, noWorker, 320},
		{"add_worker", []string{"scale"}, all, all, 40},
		{"upgrade", []string{"upgrade", "--to", "1.34.3", "--yes"}, all, all, 150},
		{"remove_worker", []string{"remove-node", "worker2", "--yes"}, all, noWorker, 15},
		{"remove_cp", []string{"remove-node", "cp3", "--yes"}, noWorker, least, 45},
		{"add_cp", []string{"scale"}, noWorker, noWorker, 110},
		{"reset", []string{"reset", "--yes"}, all, nil, 90},
	}
	faults, struck := []fault{killed, dropped, rebooted, filled, silenced}, 0
	for before := -1; before < struck && struck < trials; seed++ { // -run may have left no trial
		before = struck
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			l := faultLab(t, s)
			for i, op := range life {
				l.trial(seed, faults[(int(seed)+i)%len(faults)], op, &struck)
			}
		})
	}
	t.Logf("%d faults struck", struck)
}
