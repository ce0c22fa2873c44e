package preinstall

import (
	"net"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
)

// hostsFiles are /etc/hosts and the templates from which cloud-init may write it anew at boot.
var hostsFiles = []string{"/etc/hosts", "/etc/cloud/templates/hosts.debian.tmpl", "/etc/cloud/templates/hosts.redhat.tmpl"}

// hostsFile makes the load balancer's name resolve without DNS.
func hostsFile(c *spec.Cluster, h *spec.Host) engine.Step {
	var lines []string
	name, _, _ := net.SplitHostPort(c.API.LoadBalancer)
	if address := c.API.LoadBalancerAddress; h.IsNode() && name != "" && address.IsValid() && name != address.String() {
		lines = []string{address.String() + " " + name}
	}
	var group steps.Group
	for i, file := range hostsFiles {
		group = append(group, steps.Edit{Path: file, Transform: steps.Block(lines...), IfExists: i > 0})
	}
	return group
}

func hostname(h *spec.Host) engine.Step {
	const longest = 64 // that the kernel takes
	name := h.NodeName
	if !Of(h).SetHostname || h.Facts.Hostname == name || len(name) > longest {
		return steps.Group{}
	}
	group := steps.Group{steps.Edit{Path: "/etc/hostname", Transform: func(string) string { return name + "\n" }}}
	if h.Facts.OS.Family == "Debian" {
		// There, sudo asks DNS for a name that the file lacks, and complains on every use.
		group = append(group, steps.Edit{Path: hostsFiles[0], Transform: func(content string) string {
			if slices.Contains(strings.Fields(content), name) {
				return content
			}
			return withNewline(content) + "127.0.1.1 " + name + "\n"
		}})
	}
	// Last, because the next run goes by the live name.
	return append(group, steps.Command{
		Summary: "set the hostname to " + name,
		Unless:  engine.Sh(`[ "$(uname -n)" = %s ]`, name),
		Run:     engine.Sh(`hostname %s 2>/dev/null || hostnamectl set-hostname %s`, name, name),
	})
}

func withNewline(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}
