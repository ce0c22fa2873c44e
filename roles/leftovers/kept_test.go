package leftovers

import (
	"testing"

	"github.com/spray/spray/internal/testkit"
)

func TestWhatHostsShareIsListedOnce(t *testing.T) {
	snapshot, account := keptItem{What: "Snapshots", Name: "/var/backups/etcd-1"}, keptItem{What: "Accounts", Name: "kube"}
	testkit.Same(t, describeKept([]string{"cp1", "w1"}, [][]keptItem{nil, nil}), "")
	testkit.Same(t, describeKept([]string{"cp1", "w1"}, [][]keptItem{{snapshot, account, snapshot}, {account}}), `These stay. Delete those that you no longer need.
  Accounts:
    kube on cp1, w1
  Snapshots:
    /var/backups/etcd-1 on cp1`)
}
