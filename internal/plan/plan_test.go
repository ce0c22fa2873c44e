package plan

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/testkit"
)

func TestOnlyWhatARunWouldDoMakesAPlanStale(t *testing.T) {
	draft := func(input string, events ...engine.Event) *Plan {
		p, d := &Plan{Salt: "salt"}, &Draft{}
		for _, e := range events {
			e.Kind = engine.EventChange
			d.Add(e)
		}
		d.Fill(p, "/inventory")
		p.Inputs = map[string]string{"kubelet_max_pods": p.Digest(input, false)}
		return p
	}
	write := func(host, content string) engine.Event {
		return engine.Event{Host: host, Summary: "write /etc/file", Diff: engine.Diff("/etc/file", nil, []byte(content))}
	}
	key := func(body string) engine.Event {
		return write("cp1", "-----BEGIN PUBLIC KEY-----\n"+body+"\n-----END PUBLIC KEY-----\n")
	}
	snapshot := func(day string) engine.Event {
		return engine.Event{Summary: "save a snapshot of etcd as /var/backups/etcd-2027-01-" + day + "_03:04:05.000/snapshot.db"}
	}
	file := filepath.Join(t.TempDir(), "plan")
	testkit.Fails(t, draft("110", key("AAAA"), snapshot("01"), write("worker1", "a\n")).Write(file))
	saved := testkit.Must(Read(file))

	testkit.Same(t, saved.Differences(draft("110", write("worker1", "a\n"), snapshot("02"), key("BBBB\nCC"))), "")
	for want, now := range map[string]*Plan{
		"kubelet_max_pods": draft("111", key("AAAA"), snapshot("01"), write("worker1", "a\n")),
		"+    +b":          draft("110", key("AAAA"), snapshot("01"), write("worker1", "b\n")),
		"+[worker2]":       draft("110", key("AAAA"), snapshot("01"), write("worker1", "a\n"), write("worker2", "a\n")),
		"-[cluster]":       draft("110", key("AAAA"), write("worker1", "a\n")),
	} {
		if got := saved.Differences(now); !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestOnlyAPlanOfThisFormatIsRead(t *testing.T) {
	dir := testkit.Tree(t, map[string]string{"later": `{"spray_plan": 2}`, "cut": `{"spray_plan": 1, "chan`, "hosts.yaml": "all: {}"})
	for name, want := range map[string]string{"later": "has format 2", "cut": "cut short", "hosts.yaml": "is not a plan"} {
		_, err := Read(filepath.Join(dir, name))
		testkit.Fails(t, err, want)
	}
	if Replaceable(filepath.Join(dir, "hosts.yaml")) == nil {
		t.Error("a plan may replace the inventory")
	}
}
