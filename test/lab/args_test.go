package main

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/test/lab/internal/lab"
	"github.com/spray/spray/test/lab/internal/parts"
)

func TestParse(t *testing.T) {
	t.Setenv("LAB_NAME", "")
	for line, want := range map[string]request{
		"up": {verb: "up", name: "default", shape: lab.Shape{ControlPlanes: 1, Workers: 2, MTU: 1500}, versions: parts.Selection{"1.34.3"}},
		"--name a up --control-planes 3 --etcd=1 --workers 0 --mtu 1400 --kube-version v1.32.3 --also 1.33.4,1.32.3 --also 1.34.3": {
			verb: "up", name: "a", shape: lab.Shape{ControlPlanes: 3, Etcd: 1, MTU: 1400}, versions: parts.Selection{"1.32.3", "1.33.4", "1.34.3"},
		},
		"stop cp1 --name a cp2":            {verb: "stop", name: "a", hosts: []string{"cp1", "cp2"}},
		"run --name a -- ls --name b":      {verb: "run", name: "a", command: []string{"ls", "--name", "b"}},
		"exec cp1 --name a -- ls -- -l":    {verb: "exec", name: "a", hosts: []string{"cp1"}, command: []string{"ls", "--", "-l"}},
		"exec --name a cp1 systemctl --no": {verb: "exec", name: "a", hosts: []string{"cp1"}, command: []string{"systemctl", "--no"}},
		"mirror stop --name a":             {verb: "mirror stop", name: "a"},
		"prepare --with helm=v3.15.1,docker --with docker": {
			verb: "prepare", name: "default", versions: parts.Selection{"1.34.3"}, extras: parts.Extras{"helm": "3.15.1", "docker": ""},
		},
		"delay 50 --name a": {verb: "delay", name: "a", delay: 50 * time.Millisecond},
	} {
		if got, err := parse(strings.Fields(line)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", line, got, err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for line, want := range map[string]string{
		"":                         "name a command",
		"boot":                     `no command "boot"`,
		"up --kube-version 1.27.1": "choose from 1.15.4",
		"up --control-planes 0":    "--control-planes is 0",
		"up 3":                     `unexpected argument "3"`,
		"down other":               `unexpected argument "other"`,
		"stop":                     "needs a host",
		"exec cp1 --":              "name what to run",
		"mirror off":               "stop or start",
		"up --system gentoo":       "choose from debian11",
		"up --system node1=rhel":   "no name for a host",
		"up --with podman":         "choose from ",
		"up --with helm=../x":      "no version",
		"delay soon":               "milliseconds",
	} {
		if _, err := parse(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}
