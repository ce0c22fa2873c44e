package preinstall

import (
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Settings says how a host's operating system is prepared.
type Settings struct {
	SetHostname        bool
	SELinux            string // enforcing, permissive, disabled
	SysctlFile         string
	Sysctls            map[string]string // the operator's additions
	SkipUnknownSysctls bool
	NTP                *NTP // nil leaves the host's time alone
	// IgnoreChecks has a failed check of the host only warn.
	IgnoreChecks bool
	// DirectPackages keeps the proxy from the package manager.
	DirectPackages                  bool
	EPEL, KeepFapolicyd, PreferIPv4 bool
	// HoldKernel keeps unattended upgrades from installing kernels.
	HoldKernel bool
	// Masks are the units that the inventory asks to have stopped.
	Masks        []string
	KubectlAlias string
}

// Of returns the settings of h's operating system.
func Of(h *spec.Host) *Settings { return spec.Part[Settings](h) }

// Role prepares each host's operating system.
type Role struct{}

// Configure reads the settings of each host.
func (Role) Configure(r *spec.Reader, _ *spec.Cluster) {
	for _, h := range r.Hosts(nil) {
		spec.SetPart(h.Host, readSettings(h))
	}
}

func readSettings(h spec.HostReader) Settings {
	r := h.Reader
	s := Settings{
		SetHostname: setHostname.Get(r),
		SELinux:     selinuxMode.Get(r),
		SysctlFile:  sysctlFile.Get(r),
		Sysctls:     map[string]string{},

		SkipUnknownSysctls: skipUnknownSysctls.Get(r),
		NTP:                readNTP(r),
		IgnoreChecks:       IgnoreChecks.Get(r),
		DirectPackages:     directPackages.Get(r),
		EPEL:               epel.Get(r),
		KeepFapolicyd:      !stopFapolicyd.Get(r),
		PreferIPv4:         preferIPv4.Get(r),
		KubectlAlias:       kubectlAlias.Get(r),
	}
	runs := func(id string) bool { return h.Facts != nil && h.Facts.OS.ID == id }
	s.HoldKernel = holdKernel.Get(r) && runs("ubuntu")
	if stopUnattended.Get(r) && runs("ubuntu") {
		s.Masks = append(s.Masks, "unattended-upgrades.service")
	}
	if stopLocksmith.Get(r) && runs("flatcar") {
		s.Masks = append(s.Masks, "locksmithd.service")
	}
	if !strings.HasSuffix(s.SysctlFile, "/sysctl.conf") && (!strings.HasSuffix(s.SysctlFile, ".conf") || !strings.Contains(s.SysctlFile, "/sysctl.d/")) {
		r.Refuse(s.SysctlFile+" is not read at boot", "give a .conf file in /etc/sysctl.d", sysctlFile)
	}
	for _, pair := range extraSysctls.Get(r) {
		s.Sysctls[pair[0]] = pair[1]
	}
	return s
}

var (
	sysctlName = vars.Matching("a name such as vm.swappiness", `\w[\w-]*([./][\w@:-]+)+`)
	sysctlList = vars.ListOf("a list of {name, value}", vars.RecordOf("{name, value}", func(rec *vars.Record) [2]string {
		return [2]string{vars.Need(rec, "name", sysctlName), vars.Need(rec, "value", vars.Text)}
	}))
)

var (
	setHostname = vars.Declare(spec.SystemVars, vars.Boolean, "override_system_hostname", "true", "Give the machine its node's name.")
	selinuxMode = vars.Declare(spec.SystemVars, vars.OneOf("enforcing", "permissive", "disabled"), "preinstall_selinux_state", "permissive",
		"The mode of SELinux, on hosts where it is on.")
	sysctlFile = vars.Declare(spec.SystemVars, vars.AbsolutePath, "sysctl_file_path", "/etc/sysctl.d/99-sysctl.conf",
		"The file in which spray keeps a node's kernel settings.")
	extraSysctls = vars.Declare(spec.SystemVars, sysctlList, "additional_sysctl", "",
		"Adds kernel settings on each node. They beat spray's own.")
	skipUnknownSysctls = vars.Declare(spec.SystemVars, vars.Boolean, "sysctl_ignore_unknown_keys", "false",
		"Skip those settings of `additional_sysctl` that a node's kernel lacks, or that are read-only there.")
	directPackages = vars.Declare(spec.SystemVars, vars.Boolean, "skip_http_proxy_on_os_packages", "false", "Keep `http_proxy` and `https_proxy` from apt, dnf and yum.")
	epel           = vars.Declare(spec.SystemVars, vars.Boolean, "epel_enabled", "false", "Install `epel-release` on the RHEL family, but for Fedora.")
	stopFapolicyd  = vars.Declare(spec.SystemVars, vars.Boolean, "disable_fapolicyd", "true", "Stop and mask fapolicyd, which keeps programs that no package brought from running.")
	preferIPv4     = vars.Declare(spec.SystemVars, vars.Boolean, "disable_ipv6_dns", "false", "Have the host's C library prefer a name's IPv4 addresses, by a line in `/etc/gai.conf`.")
	holdKernel     = vars.Declare(spec.SystemVars, vars.Boolean, "ubuntu_kernel_unattended_upgrades_disabled", "false", "Keep Ubuntu's unattended upgrades from installing kernels.")
	stopUnattended = vars.Declare(spec.SystemVars, vars.Boolean, "ubuntu_stop_unattended_upgrades", "false", "Stop and mask `unattended-upgrades.service` on Ubuntu. apt's timers stay.")
	stopLocksmith  = vars.Declare(spec.SystemVars, vars.Boolean, "coreos_locksmithd_disable", "false", "Stop and mask `locksmithd.service` on Flatcar, so that an update does not reboot the host.")
	kubectlAlias   = vars.Declare(spec.SystemVars, vars.Matching("a name such as k", `\w[\w-]*`), "kubectl_alias", "", "Another name for kubectl in the control planes' login shells.")
)

// IgnoreChecks waives the checks of a host.
var IgnoreChecks = vars.Declare(spec.SystemVars, vars.Boolean, "ignore_assert_errors", "false", "Failed host checks only warn. Faults in the inventory still stop a run.")

func init() {
	// The second value of each asks that the repositories be left alone, which they are.
	vars.Ignored("openeuler_metalink_enabled centos_fastestmirror_enabled=off|on rhel_enable_repos=on|off use_oracle_public_repo=on|off", "off",
		"spray uses a host's package repositories as they are", "set them up in hooks_before_install")
	vars.Ignored("rh_subscription_org_id rh_subscription_username", "off", "spray does not register hosts with Red Hat", "register them in hooks_before_install")
}
