package steps

import (
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
)

func TestAProgramOfAnotherToolIsNotFetchedAgain(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t, "curl")
	d := program(t, "published")
	d.Adopt = true
	h.Write(map[string]string{"/opt/bin/tool": "published"})
	unreachable := d
	unreachable.URL = "http://127.0.0.1:1/"
	h.Converge(unreachable, unreachable.Install())
	// The record stands by itself, and still shows tampering.
	d.Adopt = false
	h.Changes("", d, d.Install())
	h.Sh("echo tampered > /opt/bin/tool")
	d.Adopt = true
	h.Changes("download "+d.ID+"\ninstall "+d.ID, d, d.Install())
}

func TestAProgramWithAnotherChecksumIsNotAdopted(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t, "curl")
	d := program(t, "published")
	d.Adopt = true
	h.Write(map[string]string{"/opt/bin/tool": "another build"})
	h.Changes("download "+d.ID+"\ninstall "+d.ID, d, d.Install())
	h.Want("cat /opt/bin/tool", "published")
}

func TestAWriteNamesANewMode(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Sh("mkdir -p /etc; echo old > /etc/f; chmod 640 /etc/f")
	h.Changes("write /etc/f, and change its mode from 0640 to 0644", File{Path: "/etc/f", Content: []byte("new")})
}
