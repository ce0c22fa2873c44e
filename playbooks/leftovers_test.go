package playbooks

import (
	"testing"

	"github.com/spray/spray/roles/leftovers"
)

func TestWhatHostsShareIsListedOnce(t *testing.T) {
	snapshot, account := leftovers.Kept{What: "Snapshots", Name: "/var/backups/etcd-1"}, leftovers.Kept{What: "Accounts", Name: "kube"}
	same(t, describeKept([]string{"cp1", "w1"}, [][]leftovers.Kept{nil, nil}), "")
	same(t, describeKept([]string{"cp1", "w1"}, [][]leftovers.Kept{{snapshot, account, snapshot}, {account}}), `These stay. Delete those that you no longer need.
  Accounts:
    kube on cp1, w1
  Snapshots:
    /var/backups/etcd-1 on cp1`)
}
