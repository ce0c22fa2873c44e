package leftovers

import (
	"testing"

	"github.com/spray/spray/internal/testkit"
)

func TestWhatHostsShareIsListedOnce(t *testing.T) {
	snapshot, account := Kept{What: "Snapshots", Name: "/var/backups/etcd-1"}, Kept{What: "Accounts", Name: "kube"}
	testkit.Same(t, describeKept([]string{"cp1", "w1"}, [][]Kept{nil, nil}), "")
	testkit.Same(t, describeKept([]string{"cp1", "w1"}, [][]Kept{{snapshot, account, snapshot}, {account}}), `These stay. Delete those that you no longer need.
  Accounts:
    kube on cp1, w1
  Snapshots:
    /var/backups/etcd-1 on cp1`)
}
