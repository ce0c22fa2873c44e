package history

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"os/user"
	"strings"
	"time"
)

// OperatorVariable names the operator, where the login does not, as in CI.
const OperatorVariable = "SPRAY_OPERATOR"

// Now returns the Start of a run that begins now, with its ID, operator and machine.
func Now() Start {
	s := Start{Began: time.Now().UTC(), Operator: cmp.Or(os.Getenv(OperatorVariable), os.Getenv("SUDO_USER")), Variables: []string{}}
	if u, err := user.Current(); err == nil {
		s.Operator = cmp.Or(s.Operator, u.Username)
	}
	s.Machine, _ = os.Hostname() // the name is only informative
	s.ID, s.Operator = NewID(s.Began), cmp.Or(strings.Join(strings.Fields(s.Operator), " "), "someone")
	return s
}

// Revision returns the commit that git has checked out in dir, if any, and whether the files below dir differ from it.
func Revision(dir string) (commit string, modified bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	out, _ := exec.CommandContext(ctx, "git", "-C", dir, "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--", ".").Output() // outside git it prints nothing
	for text := range strings.Lines(string(out)) {
		if id, found := strings.CutPrefix(text, "# branch.oid "); found && !strings.HasPrefix(id, "(") {
			commit = strings.TrimSpace(id)
		}
		modified = modified || commit != "" && !strings.HasPrefix(text, "#")
	}
	return commit, modified
}
