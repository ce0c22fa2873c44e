package etcd

import (
	"testing"

	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
)

func TestEtcdIsJudgedByWhatItCountsAndNotByItsFile(t *testing.T) {
	host := &survey.Host{Etcd: survey.EtcdFiles{Size: 120}}
	for _, c := range []struct {
		size, inUse int64
		alarm       bool
		want        string
	}{
		{70, 70, false, ""},
		{85, 30, false, "warning: spray etcd defrag"},
		{96, 70, false, "problem: spray cluster -e etcd_quota_backend_bytes=240"},
		{40, 40, true, "problem: spray etcd defrag"},
	} {
		got := ""
		for _, f := range judgeSpace(database{host: host, size: c.size, inUse: c.inUse, quota: 100}, c.alarm) {
			got += f.Severity + ": " + f.Command
		}
		testkit.Same(t, got, c.want)
	}
}
