package etcd

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

func TestV2StoreIsTheNewestSnapshotAndTheLog(t *testing.T) {
	host, m := stepstest.New(t, "uniq"), spec.Machine{Paths: layout.Paths{EtcdData: "/var/lib/etcd"}}
	want := func(keys string, used bool) {
		t.Helper()
		if got, err := readV2Store(t.Context(), host, m); err != nil || strings.Join(got.Keys, " ") != keys || got.Used != used {
			t.Errorf("got %+v, %v; want %q, %t", got, err, keys, used)
		}
	}
	log := ""
	request := func(method, key string) {
		log += fmt.Sprintf("\x00\x08\x01\x12%c%s\x1a%c%s\"\x00", len(method), method, len(key), key)
		if err := os.WriteFile(host.Path("/var/lib/etcd/member/wal/0.wal"), []byte(log), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const own = `{"Path":"/0/members"},{"Path":"/1"}`
	want("", false)
	host.Write(map[string]string{"/var/lib/etcd/member/wal/0.wal": "", "/var/lib/etcd/member/snap/02-0a.snap": own + `{"Path":"/1/calico"},{"Path":"/1/calico/v1"},{"Path":"/1/coreos.com"}`})
	want("/calico /coreos.com", true)
	host.Write(map[string]string{"/var/lib/etcd/member/snap/02-0b.snap": own})
	request("PUT", "/0/version")
	want("", false)
	request("QGET", "")
	want("", true)
	request("PUT", "/1/ten/long")
	request("PUT", "/1/new/one") // its length is a newline
	request("POST", "/1/queue")
	request("DELETE", "/1/ten/long")
	want("/new /queue /ten", true)
	request("DELETE", "/1/ten")
	want("/new /queue", true)
}
