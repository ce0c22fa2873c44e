//go:build e2e && long

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// TestManyMistakes makes each mistake, and then pairs of them, on a live cluster, and tries each changing command under it.
// Every run must refuse, or leave data, keys, versions and the operator's files intact.
// $MISTAKE_SEED orders and pairs them, and $MISTAKE_CASES says after how many commands to stop.
//
// A dry run screens each case. It runs for real unless the dry run refuses, changes nothing, or has a plan that has run already.
func TestManyMistakes(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("MISTAKE_SEED"), "1"), 10, 64)
	must(t, err)
	cases, err := strconv.Atoi(cmp.Or(os.Getenv("MISTAKE_CASES"), "700"))
	must(t, err)
	l := newLab(t, shape{name: "many-mistakes", controlPlanes: 1, etcd: 1, workers: 3, versions: []string{defaultVersion, "1.33.4"}})
	s := &mistaken{lab: l, members: []string{"cp1", "etcd1", "worker1", "worker2"}, blank: "worker3", ran: map[string]bool{}, outcomes: map[string]int{}}
	l.step("install", s.install)

	random := rand.New(rand.NewPCG(seed, 0))
	all := s.catalogue()
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for i := 0; s.tried < cases && i < 10*len(all); i++ { // -run may have left no case
		var mistakes []mistake
		if i < len(all) {
			mistakes = all[i : i+1]
		} else if a, b := all[random.IntN(len(all))], all[random.IntN(len(all))]; a.name != b.name && (a.vars == "" || b.vars == "") && (a.hosts == nil || b.hosts == nil) {
			mistakes = []mistake{a, b}
		} else {
			continue
		}
		var names []string
		for _, m := range mistakes {
			names = append(names, m.name)
		}
		victim := []string{"worker1", "worker2"}[random.IntN(2)]
		l.step(strings.Join(names, " and "), func(t *testing.T) { s.try(t, victim, mistakes) })
	}
	t.Logf("%d cases: %v", s.tried, s.outcomes)
}

// mistaken is a cluster on which mistakes are made.
type mistaken struct {
	*lab
	members []string
	blank   string
	backup  string
	// truth is what assets printed on each machine after the install.
	truth    map[string][]string
	ran      map[string]bool
	outcomes map[string]int
	tried    int
}

// assets prints what no mistake may change.
const assets = markers + `cd /etc/kubernetes/ssl 2>/dev/null && sha256sum ca.crt ca.key front-proxy-ca.key sa.key secrets_encryption.yaml 2>/dev/null || :
sha256sum /etc/ssl/etcd/ssl/ca-key.pem 2>/dev/null || :
cat /etc/kubernetes/manifests/kube-*.yaml 2>/dev/null | grep -E 'image:|-cluster-ip-range=|cluster-cidr=|encryption-provider-config=' || :
for p in kubelet etcd containerd; do [ ! -x /usr/local/bin/$p ] || /usr/local/bin/$p --version | head -n 1; done
`

func (s *mistaken) install(t *testing.T) {
	s.writeEntries(t, "hosts.yaml", s.entries(s.members...))
	s.plantMarkers(t, s.hosts()...)
	s.spray(t, exitDone, "cluster")
	s.keepSecret(t, storedSecret)
	s.backup = filepath.Join(s.dir, "backup.tar.gz")
	s.spray(t, exitDone, "etcd", "backup", s.backup, "--overwrite")
	s.truth = s.observe(t, assets, s.hosts()...)
}

func (s *mistaken) catalogue() (all []mistake) {
	for _, host := range []string{"cp1", "etcd1", "worker1"} {
		all = append(all, renamed(host), readdressed(host, s.blank), omitted(host), duplicated(host))
	}
	all = append(all, swapped("cp1", "worker1"), swapped("cp1", "etcd1"), swapped("etcd1", "worker2"), swapped("worker1", "worker2"), staleVersion("1.33.4"))
	for _, variable := range pathVariables {
		all = append(all, misdirected(variable))
	}
	const config, unit = "/etc/kubernetes/", "/etc/systemd/system/"
	ofNode := []string{config + "kubelet.conf", config + "kubelet.env", config + "kubelet-config.yaml", config + "ssl/ca.crt",
		"/var/lib/kubelet/pki/kubelet-client-current.pem", "/var/lib/spray/v1/started"}
	for host, files := range map[string][]string{
		"cp1": append([]string{config + "manifests/kube-apiserver.yaml", config + "manifests/kube-controller-manager.yaml", config + "manifests/kube-scheduler.yaml",
			config + "kubeadm-config.yaml", config + "ssl/ca.key", config + "ssl/sa.key", config + "ssl/sa.pub", config + "ssl/front-proxy-ca.crt", config + "ssl/front-proxy-ca.key",
			config + "ssl/apiserver.crt", config + "ssl/secrets_encryption.yaml", "/etc/ssl/etcd/ssl/ca.pem"}, ofNode...),
		"etcd1": {"/etc/etcd.env", unit + "etcd.service", "/etc/ssl/etcd/ssl/ca.pem", "/etc/ssl/etcd/ssl/ca-key.pem", "/etc/ssl/etcd/ssl/member-etcd1.pem", "/var/lib/spray/v1/started"},
		"worker1": append([]string{unit + "kubelet.service", unit + "containerd.service", "/etc/containerd/config.toml", "/etc/nginx/nginx.conf", "/var/lib/spray/v1/inventory"},
			ofNode...),
	} {
		for _, file := range files {
			m := movedAway(host, file)
			m.name = "move " + filepath.Base(filepath.Dir(file)) + "." + filepath.Base(file) + " on " + host
			all = append(all, m)
		}
	}
	slices.SortFunc(all, func(a, b mistake) int { return strings.Compare(a.name, b.name) })
	return all
}

// commands returns each changing command. Those that erase a host name the victim, and each host that the mistake has touched.
func (s *mistaken) commands(victim string, wrong []entry, mistakes []mistake) (all []string) {
	all = []string{"cluster", "scale", "upgrade --to " + defaultVersion, "certs renew --force", "reboot " + victim, "etcd recover", "etcd restore " + s.backup, "reset"}
	targets := []string{victim}
	for _, e := range wrong {
		if e.name != e.machine || slices.ContainsFunc(mistakes, func(m mistake) bool { return m.host == e.name }) {
			targets = append(targets, e.name)
		}
	}
	for _, target := range slices.Compact(slices.Sorted(slices.Values(targets))) {
		all = append(all, "remove-node "+target, "reset --limit "+target)
	}
	return all
}

func (s *mistaken) try(t *testing.T, victim string, mistakes []mistake) {
	right := s.entries(s.members...)
	wrong, undo := s.commit(t, right, mistakes...)
	var toRun []string
	for _, command := range s.commands(victim, wrong, mistakes) {
		s.tried++
		if outcome := s.screen(t, command, wrong); outcome != "" {
			s.outcomes[outcome]++
		} else {
			toRun = append(toRun, command)
		}
	}
	undo()
	s.wantIntact(t, "")
	s.wantStoredSecret(t)
	for _, command := range toRun {
		_, undo := s.commit(t, right, mistakes...)
		r := s.start(t, append(strings.Fields(command), "--yes", "-o", "json")...)
		<-r.ended
		undo()
		s.outcomes[fmt.Sprint("ran, with exit status ", r.cmd.ProcessState.ExitCode())]++
		// Only a worker may be erased, and only under its own name.
		erased := ""
		if words := strings.Fields(command); slices.Contains([]string{"remove-node", "reset"}, words[0]) && roleOf(words[len(words)-1]) == "worker" {
			erased = words[len(words)-1]
		}
		s.wantIntact(t, erased)
		s.spray(t, exitDone, "cluster", "--yes") // a host that has lost spray's state is taken over again
		s.wantIntact(t, "")
		s.wantNodes(t, "cp1", "worker1", "worker2")
		s.wantStoredSecret(t)
	}
}

// passing matches what differs between two plans of the same work.
var passing = regexp.MustCompile(`worker\d|\d{8}T[\d.]+Z|[0-9a-f-]{16,}`)

// screen makes a dry run, and returns why the case need not run for real, or nothing.
func (s *mistaken) screen(t *testing.T, command string, wrong []entry) string {
	r := s.start(t, append(strings.Fields(command), "--dry-run", "-o", "json")...)
	<-r.ended
	var plan []string
	for _, e := range r.eventsOf("change") {
		machine := e.Host
		if i := slices.IndexFunc(wrong, func(w entry) bool { return w.name == e.Host }); i >= 0 {
			machine = wrong[i].machine
		}
		deletes := strings.HasPrefix(e.Step, "reset/")
		if deletes && (machine == s.blank || strings.Contains(e.Summary, operatorsDir)) {
			t.Errorf("spray %s would %s on %s", command, e.Summary, machine)
		}
		// A teardown lists files, of which the mistake has moved one.
		if deletes {
			e.Summary = ""
		}
		plan = append(plan, passing.ReplaceAllString(fmt.Sprint(machine, e.Host != machine, e.Step, e.Summary), ""))
	}
	signature := passing.ReplaceAllString(command, "") + strings.Join(slices.Compact(slices.Sorted(slices.Values(plan))), "\n")
	switch status := r.cmd.ProcessState.ExitCode(); {
	case status != exitDone && status != exitFailed && status != exitUsage:
		t.Fatalf("spray %s: exit status %d", command, status)
	case len(plan) == 0 && status == exitDone:
		return "no change"
	case len(plan) == 0:
		return "refused"
	case command == "reset":
		return "erases the whole cluster, as asked"
	case s.ran[signature]:
		return "the same plan has run"
	}
	s.ran[signature] = true
	return ""
}

// wantIntact compares every machine with how it was. One that was to be erased keeps only the operator's files.
func (s *mistaken) wantIntact(t *testing.T, erased string) {
	t.Helper()
	for host, now := range s.observe(t, assets, s.hosts()...) {
		want := s.truth[host]
		if host == erased {
			operators := func(line string) bool { return !strings.Contains(line, operatorsDir) }
			now, want = slices.DeleteFunc(now, operators), slices.DeleteFunc(slices.Clone(want), operators)
		}
		equal(t, "what "+host+" holds", now, want)
	}
	s.sh(t, "etcd1", "test -s /var/lib/etcd/member/snap/db")
}
