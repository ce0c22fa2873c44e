package steps

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
)

// thinLine uploads at most limit bytes at a try, of which the last may have holes.
type thinLine struct {
	*stepstest.Sandbox
	limit, carried int
}

func (l *thinLine) Upload(_ context.Context, path string, r io.Reader) error {
	content, err := io.ReadAll(r)
	if len(content) > l.limit {
		content, err = content[:l.limit], engine.ErrConnectionLost
		clear(content[l.limit-1<<20 : l.limit-1])
	}
	l.carried += len(content)
	return errors.Join(os.WriteFile(l.Path(path), content, 0o600), err)
}

func TestSendGoesOnWhereItWasCut(t *testing.T) {
	content := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	parcel := Parcel{Name: "it", Key: "it", Size: int64(len(content)), Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }}
	line := &thinLine{Sandbox: stepstest.New(t, "dirname"), limit: 10 << 20}
	send := func(want error) {
		t.Helper()
		file, err := parcel.Send(t.Context(), line)
		if !errors.Is(err, want) {
			t.Fatalf("error = %v, want %v", err, want)
		}
		if got, _ := os.ReadFile(line.Path(file)); err == nil && !bytes.Equal(got, content) {
			t.Fatal("what arrived is not what was sent")
		}
	}
	send(engine.ErrConnectionLost)
	send(engine.ErrConnectionLost)
	send(nil)
	if want := len(content) + 2*unreliableTail; line.carried != want {
		t.Errorf("%d bytes were carried, want %d", line.carried, want)
	}

	// What is there is not trusted.
	line.Sh("printf damage | dd of=" + incomingDir + "/it conv=notrunc status=none")
	line.limit, line.carried = len(content), 0
	if send(nil); line.carried != len(content) {
		t.Errorf("%d bytes were carried, want all", line.carried)
	}
}

func TestPackagesByName(t *testing.T) {
	host := stepstest.New(t)
	host.Stub("dpkg-query", `case $4 in there) echo install ok installed ;; removed) echo deinstall ok config-files ;; *) [ -e /tmp/done ] && echo install ok installed ;; esac`)
	host.Stub("apt-get", ": > /tmp/done")
	if lacking, err := (Package{Needs: []Requirement{Named("there"), Named("removed")}}).Lacking(t.Context(), host); err != nil || len(lacking) != 1 || lacking[0] != "removed" {
		t.Errorf("lacking %v, %v; want the removed one", lacking, err)
	}
	host.Changes("install new", Package{Needs: []Requirement{Named("there"), Named("new")}})
}
