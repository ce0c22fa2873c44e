package preinstall

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/kubelet"
)

const (
	fstab         = "/etc/fstab"
	selinuxConfig = "/etc/selinux/config"
	// disabled goes before an operator's line, which so stays in its file until a reset enables it again.
	disabled = "# disabled by spray: "
)

func enableAgain(content string) string {
	var out strings.Builder
	for line := range strings.Lines(content) {
		out.WriteString(strings.TrimPrefix(line, disabled))
	}
	return out.String()
}

// masked returns a unit's mask as a file. The ledger records it, so that a reset lifts it.
func masked(unit string) steps.File {
	return steps.File{Path: "/etc/systemd/system/" + unit, Link: "/dev/null"}
}

// mask keeps a service that is enabled from running, now and after a reboot.
func mask(h *spec.Host, unit string) engine.Step {
	if !slices.Contains(h.Facts.Services, unit) {
		return steps.Group{}
	}
	return steps.Group{stop(unit), masked(unit)}
}

func stop(unit string) engine.Step {
	return steps.Command{Summary: "stop " + unit, Unless: engine.Sh("! systemctl is-active --quiet %s", unit), Run: engine.Sh("systemctl stop %s", unit)}
}

// unmask lifts those masks that spray has made. The units come back at the next boot.
func unmask(units ...string) engine.Step {
	var restore steps.Restore
	for _, unit := range units {
		restore.Paths = append(restore.Paths, masked(unit).Path)
	}
	return restore
}

func fapolicyd(h *spec.Host) engine.Step {
	const unit = "fapolicyd.service"
	return vars.If(Of(h).KeepFapolicyd, unmask(unit), mask(h, unit))
}

// swapServices turn on swap that fstab does not list.
var swapServices = []string{"zramswap.service", "zram-config.service", "dphys-swapfile.service"}

// swap turns swap off, or allows it again from the next boot. A kubelet that had to go back to its old settings would not start with it on.
func swap(h *spec.Host) engine.Step {
	if !kubelet.Of(h).FailOnSwap {
		return steps.Group{steps.Edit{Path: fstab, Transform: enableAgain}, unmask(append([]string{"swap.target"}, swapServices...)...)}
	}
	// The target stands for all swap units, those made for zram and for GPT partitions among them.
	group := steps.Group{steps.Edit{Path: fstab, Transform: withoutSwap}, masked("swap.target")}
	for _, unit := range swapServices {
		group = append(group, mask(h, unit))
	}
	if h.Facts.Swap {
		group = append(group, steps.Command{
			Summary: "turn swap off",
			Unless:  engine.Command{Script: "! grep -qs '^/' /proc/swaps"},
			// Until it reloads, systemd would turn a partition on again at its next device event.
			Run: engine.Command{Script: "systemctl daemon-reload && swapoff -a"},
		})
	}
	return group
}

func withoutSwap(fstab string) string {
	var out strings.Builder
	for line := range strings.Lines(fstab) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[2] == "swap" && !strings.HasPrefix(fields[0], "#") {
			out.WriteString(disabled)
		}
		out.WriteString(line)
	}
	return out.String()
}

func selinux(h *spec.Host) engine.Step {
	want := Of(h).SELinux
	if h.Facts.SELinux == "" || want == "" {
		return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
			if want == "enforcing" && h.Facts.OS.Family == "RedHat" {
				engine.Warn(ctx, "SELinux should be enforcing, but is off; turn it on yourself, since that takes a relabelling and a reboot")
			}
			return nil, nil
		})
	}
	group := steps.Group{steps.Edit{Path: selinuxConfig, Transform: selinuxState(want), IfExists: true}}
	mode, flag := "permissive", "0" // the nearest to disabled without a reboot
	if want == "enforcing" {
		mode, flag = want, "1"
	}
	if h.Facts.SELinux != mode {
		group = append(group, steps.Command{
			Summary: "make SELinux " + mode,
			Unless:  engine.Sh("grep -qx %s /sys/fs/selinux/enforce", flag),
			Run:     engine.Sh("printf %s > /sys/fs/selinux/enforce", flag),
		})
	}
	return group
}

// selinuxState returns the edit that disables the operator's SELINUX line and puts its own below. With no state it undoes that.
func selinuxState(state string) func(string) string {
	const key = "SELINUX="
	return func(content string) string {
		var out strings.Builder
		lines := slices.Collect(strings.Lines(content))
		for i := 0; i < len(lines); i++ {
			line := lines[i]
			if strings.HasPrefix(line, disabled+key) && i+1 < len(lines) && strings.HasPrefix(lines[i+1], key) {
				line = strings.TrimPrefix(line, disabled)
				i++
			}
			if state != "" && strings.HasPrefix(line, key) && strings.TrimSpace(line) != key+state {
				line = disabled + withNewline(line) + key + state + "\n"
			}
			out.WriteString(line)
		}
		return out.String()
	}
}

// networkManagers returns the step that keeps networkd and NetworkManager off the cluster's interfaces and routes. Neither is
// restarted.
func networkManagers(c *spec.Cluster, h *spec.Host) engine.Step {
	var group steps.Group
	if h.Facts.Networkd {
		// It drops foreign routes when it starts, which is also when it reads this.
		group = append(group, steps.File{Path: "/etc/systemd/networkd.conf.d/spray.conf",
			Content: []byte("[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n")})
	}
	if slices.Contains(h.Facts.Services, "NetworkManager.service") {
		group = append(group, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			return networkManager(ctx, host, c.Network.Links)
		}))
	}
	return group
}

// networkManager keeps NetworkManager off the cluster's interfaces. plugins are the patterns of the network plugins' own.
func networkManager(ctx context.Context, host engine.Observer, plugins []string) ([]engine.Change, error) {
	const file, reloaded = "/etc/NetworkManager/conf.d/spray.conf", steps.StateDir + "/network-manager-reloaded"
	clusterInterfaces := append(strings.Fields("cni0 flannel* kube-ipvs0 veth* nodelocaldns"), plugins...)
	content := []byte("[keyfile]\nunmanaged-devices+=interface-name:" + strings.Join(clusterInterfaces, ";interface-name:") + "\n")
	changes, err := steps.File{Path: file, Content: content}.Plan(ctx, host)
	if err != nil {
		return nil, err
	}
	// The mark is what has a run that was cut short reload after all.
	if marks, err := host.Stat(ctx, reloaded); err != nil || len(changes) == 0 && len(marks) > 0 {
		return nil, err
	}
	return append(changes, steps.Run("have NetworkManager read its configuration", engine.Sh(
		"if systemctl is-active --quiet NetworkManager; then systemctl reload NetworkManager; fi && mkdir -p %s && : > %s", steps.StateDir, reloaded))), nil
}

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
