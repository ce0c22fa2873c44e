package preinstall

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// daemon is a time daemon, as one host's distribution has it.
type daemon struct {
	need   steps.Requirement
	unit   steps.Unit
	config steps.File
	// once sets the clock from the configured servers, and ends.
	once engine.Command
	// rivals are the units of the other daemons.
	rivals []steps.Unit
}

// Each package is known by a program that those before it lack.
var (
	chrony = steps.Program("chronyd", "chrony", "chrony")
	ntp    = steps.Program("ntpq", "ntp", "ntp")
	ntpsec = steps.Program("ntpkeygen", "ntpsec", "ntpsec")

	chronyUnits = []steps.Unit{"chrony.service", "chronyd.service"}
	ntpdUnits   = []steps.Unit{"ntpsec.service", "ntp.service", "ntpd.service"}
)

const timesyncd steps.Unit = "systemd-timesyncd.service"

const configHead = "# Written by spray, from the inventory's ntp_ variables.\n"

// chooseDaemon returns the daemon that the inventory names, or else the one that the host has.
func chooseDaemon(ctx context.Context, host engine.Observer, h *spec.Host) (daemon, error) {
	found, err := host.Stat(ctx, slices.Concat(chrony.AnyOf, ntp.AnyOf, ntpsec.AnyOf)...)
	has := func(r steps.Requirement) bool {
		return slices.ContainsFunc(r.AnyOf, func(file string) bool { return found[file] != "" })
	}
	n, os := Of(h).NTP, h.Facts.OS
	name := n.Package
	if name == "" {
		enabled := slices.ContainsFunc(ntpdUnits, func(u steps.Unit) bool { return slices.Contains(h.Facts.Services, string(u)) })
		name = vars.If(has(ntp) && (enabled || !has(chrony)) || !has(chrony) && n.WantsNTPD && os.Family != "RedHat", "ntp", "chrony")
	}
	if debian := os.Family == "Debian"; name != "chrony" {
		return ntpd(n, debian, name == "ntpsec" || has(ntpsec) || !has(ntp) && onlyHasNTPsec(os)), err
	} else if n.WantsNTPD && n.Package == "" {
		engine.Warn(ctx, "the host's time daemon is chrony, on which ntp_restrict, ntp_interfaces and ntp_driftfile have no effect; to replace it, set ntp_package")
	}
	return chronyd(n, os.Family == "Debian"), err
}

// onlyHasNTPsec reports whether the distribution's package ntp is gone, or stands for NTPsec.
func onlyHasNTPsec(os facts.OS) bool {
	first, _, _ := strings.Cut(os.Version, ".")
	major, notRelease := strconv.Atoi(first)
	return os.ID == "debian" && (major >= 12 || notRelease != nil) || os.ID == "ubuntu" && major >= 23
}

func chronyd(n *NTP, debian bool) daemon {
	file, text := vars.If(debian, "/etc/chrony/chrony.conf", "/etc/chrony.conf"), configHead
	for _, server := range n.Servers {
		text += "server " + server + "\n"
	}
	text += "driftfile /var/lib/chrony/drift\nmakestep 1.0 " + vars.If(n.AlwaysSteps, "-1", "3") + "\nrtcsync\n"
	return daemon{
		need: chrony, unit: vars.If(debian, chronyUnits[0], chronyUnits[1]), config: steps.File{Path: file, Content: []byte(text)},
		once: engine.Sh("chronyd -q -f %s", file), rivals: append([]steps.Unit{timesyncd}, ntpdUnits...),
	}
}

func ntpd(n *NTP, debian, secure bool) daemon {
	d := daemon{need: vars.If(secure, ntpsec, ntp), unit: "ntpd.service", rivals: append([]steps.Unit{timesyncd}, chronyUnits...)}
	file, drift := "/etc/ntp.conf", "/var/lib/ntp/ntp.drift"
	if debian && secure {
		d.unit, file, drift = "ntpsec.service", "/etc/ntpsec/ntp.conf", "/var/lib/ntpsec/ntp.drift"
	} else if debian {
		d.unit = "ntp.service"
	}
	text := configHead + "driftfile " + cmp.Or(n.DriftFile, drift) + "\n" + vars.If(n.AlwaysSteps, "tinker panic 0\n", "")
	for _, server := range n.Servers {
		_, isName := netip.ParseAddr(strings.Fields(server)[0])
		text += vars.If(isName != nil, "pool ", "server ") + server + "\n"
	}
	// Others may ask for the time, and for nothing else. The older ntpd takes a pool's servers for peers.
	text += "restrict default kod limited nomodify noquery" + vars.If(secure, "\n", " notrap nopeer\nrestrict source nomodify noquery notrap\n")
	for _, line := range n.Restrict {
		text += "restrict " + line + "\n"
	}
	for _, line := range n.Interfaces {
		text += "interface " + line + "\n"
	}
	d.config, d.once = steps.File{Path: file, Content: []byte(text)}, engine.Sh("ntpd -g -q -c %s", file)
	return d
}
