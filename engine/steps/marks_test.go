package steps_test

import (
	"context"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/engine/steps/stepstest"
)

// knowing runs a step as a command does that has read those secrets, and no others. It adds the step's diffs to shown.
func knowing(step engine.Step, shown *string, secrets ...string) engine.Step {
	var set secret.Set
	for _, s := range secrets {
		set.Add(s)
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(secret.NewContext(ctx, &set), host)
		for i, c := range changes {
			*shown += c.Diff
			changes[i].Apply = func(ctx context.Context, host engine.Target) error {
				return c.Apply(secret.NewContext(ctx, &set), host)
			}
		}
		return changes, err
	})
}

func own(content string) steps.File {
	return steps.File{Path: "/etc/own", Content: []byte(content), MayHoldSecrets: true}
}

func wantDiff(t *testing.T, host *stepstest.Sandbox, f steps.File, want string) {
	t.Helper()
	var shown string
	if _, err := knowing(f, &shown).Plan(t.Context(), host); err != nil || !strings.HasSuffix(shown, want) {
		t.Errorf("%v, and the diff\n%s\nwant\n%s", err, shown, want)
	}
}

func TestAFileWithASecretIsClosedAndMarked(t *testing.T) {
	t.Parallel()
	host := stepstest.New(t)
	host.Converge(knowing(own("pin 1234\nfree words\n"), new(string), "1234"))
	host.Want("stat -c %a /etc/own; grep -rl 1234 /var/lib/spray || :", "600")
	wantDiff(t, host, own("x\n"), "-pin [redacted]\n-free words\n+x\n")

	var later secret.Set
	if err := steps.RecallSecrets(secret.NewContext(t.Context(), &later), host, "/etc/own", "/etc/absent"); err != nil || later.Redact("log: pin 1234") != "log: pin [redacted]" {
		t.Errorf("the secret is not recalled: %v", err)
	}

	// As a rollback leaves it.
	host.Converge(knowing(own("x\n"), new(string)))
	host.Want("stat -c %a /etc/own; printf 'pin 1234\\n' > /etc/own", "644")
	wantDiff(t, host, own("x\n"), "-pin [redacted]\n+x\n")
}

func TestAFileWithoutMarksStaysDoubtfulAfterARollback(t *testing.T) {
	t.Parallel()
	host, earlier := stepstest.New(t), map[string]string{"/etc/own": "port = 80\nfree words\n"}
	for range 2 {
		host.Write(earlier)
		wantDiff(t, host, own("x\n"), "-port = 80\n-[redacted]\n+x\n")
		host.Converge(own("x\n"))
	}
}

func TestAValueThatBecomesSecretIsMarkedWithoutAChange(t *testing.T) {
	t.Parallel()
	host, f := stepstest.New(t), own("pin 1234\n")
	f.Mode = 0o640
	host.Converge(f)
	host.Changes("", knowing(f, new(string), "1234"))
	if changes, err := knowing(f, new(string), "1234").Plan(t.Context(), host); err != nil || len(changes) > 0 {
		t.Errorf("it is noted again: %v, %v", changes, err)
	}
	wantDiff(t, host, own("x\n"), "-pin [redacted]\n+x\n")
}

func TestAFileThatIsNoLongerSecretDoesNotShowWhatItHeld(t *testing.T) {
	t.Parallel()
	host := stepstest.New(t)
	host.Converge(steps.File{Path: "/etc/own", Content: []byte("a = 1\nb = 2\n"), Secret: true})
	wantDiff(t, host, own("x\n"), "-[redacted]\n+x\n")
}
