package roles

import (
	"testing"

	"github.com/spray/spray/internal/spec"
)

func TestHooksGoToTheirHosts(t *testing.T) {
	c := build(t, files{"files/motd": "hello\n", "group_vars/all.yml": `
hooks_before_install:
  - {file: /etc/motd, src: files/motd, mode: "0600", hosts: kube_control_plane}
hooks_after_node_upgrade:
  - {name: tell, command: "echo {{ inventory_hostname }}"}
`})
	for _, h := range c.Hosts {
		own := c.Hooks[h.Name]
		same(t, own.AfterUpgrade[0].Command, "echo "+h.Name)
		if same(t, len(own.BeforeInstall) == 1, h.ControlPlane); h.ControlPlane {
			same(t, string(own.BeforeInstall[0].File.Content), "hello\n")
			same(t, own.BeforeInstall[0].Mode, 0o600)
		}
	}
}

func TestBadHooks(t *testing.T) {
	for hooks, want := range map[string]string{
		`{name: a, command: b}`:                          "would run on every run",
		`{command: b, creates: /c}`:                      "lacks name",
		`{file: /a}`:                                     "one of content and src",
		`{file: /a, content: b, packages: [c]}`:          "exactly one of file, packages and command",
		`{file: /a, content: b, mode: 644}`:              "a mode in quotes",
		`{file: /a, content: b, creates: /a}`:            "which is for a command",
		`{file: /a, src: absent}`:                        "relative to the inventory",
		`{file: /a, content: b}, {file: /a, content: c}`: "the file /a a second time",
		`{packages: [-y]}`:                               "a package's name",
		`{packages: [a], hosts: kube_nod}`:               "kube_nod",
		`{name: a, comand: b}`:                           "did you mean command?",
	} {
		_, err := Open(load(t, groupVars("hooks_after_install: ["+hooks+"]")), spec.CommandLine{})
		refused(t, err, "hooks_after_install", want)
	}
}

func TestSketchNeedsOnlyTheArchitecture(t *testing.T) {
	s := open(t, groupVars(`
ip: "{{ ansible_eth1.ipv4.address }}"
kubelet_download_url: "https://files.example/{{ image_arch }}/kubelet"
`))
	c, err := s.Sketch(components(t, "1.34.3"), "arm64", true)
	if err != nil {
		t.Fatal(err)
	}
	same(t, c.Nodes()[0].Downloads.Kubelet.URL, "https://files.example/arm64/kubelet")
	says(t, c.Nodes()[0].Downloads.Containerd.URL, "containerd-static-", "arm64")

	_, err = open(t, groupVars(`runc_download_url: "https://files.example/{{ ansible_distribution }}/runc"`)).Sketch(components(t, "1.34.3"), "amd64", false)
	refused(t, err, "runc_download_url", "made without hosts")
}
