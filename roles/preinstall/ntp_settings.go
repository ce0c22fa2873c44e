package preinstall

import (
	"slices"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// NTP says how a host keeps time.
type NTP struct {
	// Package is chrony, ntp or ntpsec. If it is empty, a daemon that the host has is used.
	Package string
	// Force sets the clock at once, however far off it is.
	Force bool
	Zone  string // empty leaves it as it is

	// Managed says that spray writes the daemon's configuration, from the rest.
	Managed     bool
	Servers     []string
	AlwaysSteps bool
	// These are for ntpd alone. WantsNTPD says that the inventory gives any of them.
	Restrict, Interfaces []string
	DriftFile            string
	WantsNTPD            bool
}

// ntpLines are the arguments of directives, such as an address and its options.
var ntpLines = vars.ListOf("a list of lines", vars.Matching("words without quotes", `[\w.:/%-]+( +[\w.:/%-]+)*`))

var (
	ntpOn      = vars.Declare(spec.SystemVars, vars.Boolean, "ntp_enabled", "false", "Install and run a [time daemon](hosts.md#time), in place of systemd-timesyncd.")
	ntpPackage = vars.Declare(spec.SystemVars, vars.OneOf("chrony", "ntp", "ntpsec"), "ntp_package", "",
		"The time daemon of `ntp_enabled`. The default is the one that the host has, and else chrony.")
	ntpForce = vars.Declare(spec.SystemVars, vars.Boolean, "ntp_force_sync_immediately", "false",
		"With `ntp_enabled`, set the clock at once whenever the time daemon is started, or the clock is over 10 s from this machine's.")
	ntpZone = vars.Declare(spec.SystemVars, vars.Matching("a time zone such as Etc/UTC", `[A-Za-z][\w+-]*(/[\w+-]+)*`), "ntp_timezone", "",
		"The host's time zone, with `ntp_enabled`.")
	ntpManaged = vars.Declare(spec.SystemVars, vars.Boolean, "ntp_manage_config", "false", "With `ntp_enabled`, replace the time daemon's configuration file.")
	ntpServers = vars.Declare(spec.SystemVars, ntpLines, "ntp_servers", "[0.pool.ntp.org iburst, 1.pool.ntp.org iburst, 2.pool.ntp.org iburst, 3.pool.ntp.org iburst]",
		"The time servers, each with its options, for `ntp_manage_config`.")
	ntpPanic = vars.Declare(spec.SystemVars, vars.Boolean, "ntp_tinker_panic", "false",
		"With `ntp_manage_config`, let the time daemon step the clock at any time and by any amount, as a virtual machine needs after a pause.")
	ntpRestrict = vars.Declare(spec.SystemVars, ntpLines, "ntp_restrict", `[127.0.0.1, "::1"]`, "The `restrict` lines of ntpd, for `ntp_manage_config`. chrony serves no other host.")
	ntpFilter   = vars.Declare(spec.SystemVars, vars.Boolean, "ntp_filter_interface", "false", "With `ntp_manage_config`, have ntpd listen as `ntp_interfaces` says.")
	ntpListen   = vars.Declare(spec.SystemVars, ntpLines, "ntp_interfaces", "", "The `interface` lines of ntpd, such as `ignore wildcard`, for `ntp_filter_interface`.")
	ntpDrift    = vars.Declare(spec.SystemVars, vars.PlainDir, "ntp_driftfile", "", "The drift file of ntpd, for `ntp_manage_config`. The default is that of its package.")
)

// readNTP returns nil if the host's time is left alone.
func readNTP(r *spec.Reader) *NTP {
	if !ntpOn.Get(r) {
		for v, asks := range map[vars.Var]bool{ntpZone: ntpZone.Get(r) != "", ntpForce: ntpForce.Get(r), ntpManaged: ntpManaged.Get(r)} {
			if asks && !r.Doubts(ntpOn) {
				r.Warn("has no effect without ntp_enabled", "set ntp_enabled: true", v)
			}
		}
		return nil
	}
	n := &NTP{Package: ntpPackage.Get(r), Force: ntpForce.Get(r), Zone: ntpZone.Get(r), Managed: ntpManaged.Get(r),
		Servers: ntpServers.Get(r), AlwaysSteps: ntpPanic.Get(r), Restrict: ntpRestrict.Get(r), DriftFile: ntpDrift.Get(r)}
	if ntpFilter.Get(r) {
		n.Interfaces = ntpListen.Get(r)
	}
	n.WantsNTPD = len(n.Interfaces) > 0 || n.DriftFile != "" || !slices.Equal(n.Restrict, ntpRestrict.Preset)
	switch {
	case r.Doubts(ntpManaged):
	case !n.Managed && (n.WantsNTPD || n.AlwaysSteps || !slices.Equal(n.Servers, ntpServers.Preset)):
		r.Warn("has no effect while the time daemon keeps its own configuration", "set ntp_manage_config: true", ntpServers, ntpPanic, ntpRestrict, ntpListen, ntpDrift)
		n.WantsNTPD = false
	case n.Managed && len(n.Servers) == 0:
		r.Refuse("names no server, so the clock would drift", "give at least one", ntpServers)
	case n.WantsNTPD && n.Package == "chrony":
		r.Warn("is for ntpd, and has no effect on chrony", "remove it, or set ntp_package: ntpsec", ntpRestrict, ntpListen, ntpDrift)
	}
	return n
}
