package removal

import (
	"slices"
	"testing"

	"github.com/spray/spray/internal/etcdclient"
)

func TestListedIn(t *testing.T) {
	members := []*etcdclient.Member{
		{Name: "etcd1", Host: "cp1", PeerURL: "https://10.0.0.1:2380"},
		{Name: "etcd2", PeerURL: "https://10.0.0.11:2380"},
		{Name: "etcd3", Host: "cp3", PeerURL: "https://[fd00::3]:2380"},
	}
	for text, want := range map[string][]string{
		"https://10.0.0.1:2379,https://10.0.0.11:2379":            {"cp1", "etcd2"},
		"https://10.0.0.111:2379":                                 nil,
		"https://cp1:2379":                                        {"cp1"},
		"endpoints:\n  - 'https://[fd00::3]:2379'\nca-file: /a\n": {"cp3"},
		"": nil,
	} {
		if got := listedIn(text, members); !slices.Equal(got, want) {
			t.Errorf("%q lists %q, want %q", text, got, want)
		}
	}
}
