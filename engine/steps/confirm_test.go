package steps

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine"
)

func TestLastWords(t *testing.T) {
	const exit = "kubelet.service: Main process exited, code=exited, status=255/EXCEPTION"
	journal := strings.Split(`E0101 an old complaint
Stopping kubelet.service...
Started kubelet.service.
I0101 FLAG: --v="2"
F0101 open /absent.crt: no such file or directory
goroutine 1 [running]:
main.main()
`+exit+`
Started kubelet.service.
I0101 FLAG: --v="2"`, "\n")
	if got := crashLines(journal); !slices.Equal(got, []string{"F0101 open /absent.crt: no such file or directory", exit}) {
		t.Errorf("got %q", got)
	}
	if got := crashLines(append(journal, "Stopping kubelet.service...", "Started kubelet.service.")); got != nil {
		t.Errorf("a death before the last restart is blamed: %q", got)
	}
}

func TestServiceMustStayUp(t *testing.T) {
	h := runningApp(t)
	late := app("good at first")
	late.Steady, late.Timeout = time.Minute, 2*time.Second
	h.Fails(late, "back on its last good files")
	h.Want("cat /run/app", "good 1")

	late.Steady, late.Timeout = 100*time.Millisecond, time.Minute
	h.Changes("write /etc/app.conf\nrestart app", late)
}

func TestARollbackKeepsLastingFiles(t *testing.T) {
	h := runningApp(t)
	s := app("good 2")
	s.Files = append(s.Files, File{Path: "/etc/key", Content: []byte("key"), Lasting: true})
	s.Confirm = func(context.Context) func(context.Context) error {
		return func(context.Context) error { return engine.Permanent(errors.New("not as meant")) }
	}
	h.Fails(s, "not as meant", "back on its last good files")
	h.Want("cat /etc/app.conf /etc/key", "good 1key")
}
