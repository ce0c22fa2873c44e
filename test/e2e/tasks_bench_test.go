//go:build e2e && bench

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// changingTasks are those of the 50 that a blank host needs.
const changingTasks = 46

// tasksResult describes what the tasks leave on a host. No task names /srv/app itself, and Ansible gives it the mode of its first child.
const tasksResult = `cd /srv/app; find . -mindepth 1 -printf '%p %y %m %l\n'; find . -type f -exec sha256sum {} +`

// TestBenchTasks runs the same 50 tasks on 20 hosts with spray's engine and with Ansible.
func TestBenchTasks(t *testing.T) {
	const first, again = "50 tasks on 20 hosts", "50 tasks on 20 hosts, rerun"
	twenty := shape{name: "bench", controlPlanes: 1, workers: 19, with: []string{"python"}}
	var results []map[string][]string
	compare := func(t *testing.T, l *lab) {
		results = append(results, l.observe(t, tasksResult, "cp1", "worker19"))
		equal(t, "what the tasks left", results[len(results)-1], results[0])
	}
	inTurn(t, contender{"spray", func(t *testing.T) {
		l := newLab(t, twenty)
		record(t, first, "s", l.runTasks(t, 20*changingTasks).took.Seconds())
		record(t, again, "s", l.runTasks(t, 0).took.Seconds())
		compare(t, l)
	}}, contender{"ansible", func(t *testing.T) {
		l := newLab(t, twenty)
		l.do(t, "run", "--", "spray", "exec", "all", "--", "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes python3-apt")
		recordBaseline(t, first, l.runPlaybook(t, true).took)
		recordBaseline(t, again, l.runPlaybook(t, false).took)
		compare(t, l)
	}})
}

// TestBenchBastion runs them on 25 and on 250 hosts, all through one bastion.
func TestBenchBastion(t *testing.T) {
	behind := func(hosts int) contender {
		return contender{strconv.Itoa(hosts), func(t *testing.T) {
			l := newLab(t, shape{name: "bench", controlPlanes: 1, workers: hosts})
			l.sh(t, "cp1", "sshd -T | grep -x 'maxstartups 10:30:100'")
			l.do(t, "run", "--", "sh", "-ec", "ip rule add iif lo ipproto tcp dport 22 prohibit; ip rule add to "+address("cp1")+" table main")
			o := l.runTasks(t, hosts*changingTasks, "-limit", "kube_node", "-jump", address("cp1"))
			work := fmt.Sprintf("50 tasks on %d hosts behind a bastion", hosts)
			record(t, work+", per host", "ms", o.took.Seconds()*1000/float64(hosts))
			record(t, work+", memory", "MB", o.megabytes)
		}}
	}
	inTurn(t, behind(25), behind(250))
}

func (l *lab) runTasks(t *testing.T, changes int, args ...string) outcome {
	t.Helper()
	o := measure(t, l.command(t.Context(), append([]string{"run", "--", "tasks", "-i", l.inventory()}, args...)...))
	var recap event
	must(t, json.Unmarshal([]byte(o.output), &recap))
	equal(t, "the changes", recap.Changed, changes)
	return o
}

func (l *lab) runPlaybook(t *testing.T, changes bool) outcome {
	t.Helper()
	cmd := l.command(t.Context(), "run", "--", cmp.Or(os.Getenv("ANSIBLE_PLAYBOOK"), "ansible-playbook"), "-i", l.inventory(), "../bench/tasks/playbook.yml")
	// Each run logs in anew, as spray does.
	sockets, err := os.MkdirTemp("", "ansible") // short, for a socket's name
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(sockets)) })
	cmd.Env = append(cmd.Env, "ANSIBLE_FORKS=50", "ANSIBLE_PIPELINING=true", "ANSIBLE_HOST_KEY_CHECKING=false", "ANSIBLE_HOME="+sockets,
		"ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3", "ANSIBLE_SSH_ARGS=-o ControlMaster=auto -o ControlPersist=60s", "LC_ALL=C.UTF-8")
	o := measure(t, cmd)
	equal(t, "Ansible changed something", regexp.MustCompile(`changed=[1-9]`).MatchString(o.output), changes)
	return o
}

// TestBenchSimulated loads, checks and schedules 500 and 5,000 hosts, each time in a process of its own.
func TestBenchSimulated(t *testing.T) {
	of := func(hosts int) contender {
		return contender{strconv.Itoa(hosts), func(t *testing.T) {
			program, err := filepath.Abs("../../bin/playbooks.test")
			must(t, err)
			o := measure(t, exec.Command(program, "-test.run", "^$", "-test.benchtime", "1x", "-test.bench", fmt.Sprintf("Simulated/^%d$", hosts)))
			contains(t, "the benchmark", o.output, "ns/op")
			t.Log(strings.TrimSpace(o.output))
			work := fmt.Sprintf("Load, check and schedule %d hosts", hosts)
			record(t, work, "s", o.took.Seconds())
			record(t, work+", memory", "MB", o.megabytes)
		}}
	}
	inTurn(t, of(500), of(5000))
}
