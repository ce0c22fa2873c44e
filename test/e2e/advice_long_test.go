//go:build e2e && long

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// TestAdviceOnHosts follows what spray advises of workers, and of a control plane that has lost its keys or data.
func TestAdviceOnHosts(t *testing.T) {
	l := newLab(t, shape{name: "advice-hosts", controlPlanes: 3, workers: 2})
	var running sync.WaitGroup
	l.beside(&running, "workers", []string{"cp1", "worker1", "worker2"}, adviceOnWorkers)
	l.beside(&running, "losses", []string{"cp2", "cp3"}, adviceOnLosses)
	running.Wait()
}

// told is what spray has said.
type told string

// advises checks that these words of a message, in which %s is any text, have been said. It returns the lines that have them.
// The caller must follow the advice: test/advice counts the message as covered.
func (s told) advises(t *testing.T, words ...string) (lines told) {
	t.Helper()
	for _, w := range words {
		found := regexp.MustCompile(".*"+strings.NewReplacer("%s", ".+", "%v", ".+").Replace(regexp.QuoteMeta(w))+".*").FindAllString(string(s), -1)
		if found == nil {
			t.Errorf("no %q in:\n%s", w, s)
		}
		lines += told(strings.Join(found, "\n") + "\n")
	}
	return lines
}

func (r *run) advises(t *testing.T, words ...string) told {
	t.Helper()
	return told(r.remarks()).advises(t, words...)
}

func (s told) has(t *testing.T, words ...string) {
	t.Helper()
	contains(t, "the advice", string(s), words...)
}

func toldBy(found ...finding) (all told) {
	for _, f := range found {
		all += told(f.Text + "; " + f.Advice + "\n")
	}
	return all
}

// commands returns the words of each command in backquotes, after "spray".
func (s told) commands() (all [][]string) {
	for _, found := range regexp.MustCompile("`spray ([^`]+)`").FindAllStringSubmatch(string(s), -1) {
		all = append(all, strings.Fields(found[1]))
	}
	return all
}

// command returns the one that begins so.
func (s told) command(t *testing.T, begins string) []string {
	t.Helper()
	for _, words := range s.commands() {
		if strings.HasPrefix(strings.Join(words, " "), begins) {
			return words
		}
	}
	t.Fatalf("`spray %s` is not advised in:\n%s", begins, s)
	return nil
}

const backupFile = "backup.tar.gz"

// follow runs commands that have been advised, and returns the last run. Each may have more words than the advice,
// such as the host that it leaves open. FILE is the backup.
func (l *lab) follow(t *testing.T, said told, commands ...string) (r *run) {
	t.Helper()
	for _, command := range commands {
		words := strings.Fields(command)
		if !slices.ContainsFunc(said.commands(), func(advised []string) bool {
			return len(advised) <= len(words) && slices.Equal(advised, words[:len(advised)])
		}) {
			t.Fatalf("`spray %s` is not advised in:\n%s", command, said)
		}
		r = l.spray(t, exitDone, append(strings.Fields(strings.Replace(command, "FILE", l.file(backupFile), 1)), "--yes")...)
	}
	return r
}

// refused runs a command that must fail, in whichever way.
func (l *lab) refused(t *testing.T, command string) *run {
	t.Helper()
	r := l.start(t, append(strings.Fields(strings.Replace(command, "FILE", l.file(backupFile), 1)), "--yes", "-o", "json")...)
	if <-r.ended; r.cmd.ProcessState.Success() {
		t.Fatalf("%s has not been refused", r.title)
	}
	return r
}

// patient is a cluster that is broken and mended again and again.
type patient struct {
	*lab
	// members are in its inventory between two cases. Its other machines are blank then.
	members []string
	sound   bool
}

// mend runs a case on a healthy cluster. That must be healthy afterwards too, with its Secret, and as the inventory has it.
// After a failure, the next case gets a new cluster.
func (p *patient) mend(name string, test func(t *testing.T)) {
	p.owner.Run(name, func(t *testing.T) {
		if !p.sound {
			p.setVars(t, "case", "")
			p.enlist(t, p.members...)
			p.installAfresh(t)
			p.keepSecret(t, storedSecret)
			p.spray(t, exitDone, "etcd", "backup", p.file(backupFile), "--overwrite")
		}
		p.sound = false
		defer p.explainFailure(t, p.members)
		test(t)
		p.wantMended(t)
		p.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
		p.sound = !t.Failed()
	})
}

func (p *patient) wantMended(t *testing.T) {
	t.Helper()
	p.awaitHealth(t)
	p.client = newClient(t, p.config(t, p.members[0]))
	p.wantStoredSecret(t)
}
