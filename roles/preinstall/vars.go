package preinstall

import (
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Settings says how a host's operating system is prepared.
type Settings struct {
	SetHostname bool
	SELinux     string // enforcing, permissive, disabled
	SysctlFile  string
	Sysctls     map[string]string // the operator's additions
}

// Of returns the settings of h's operating system.
func Of(h *spec.Host) *Settings { return spec.Part[Settings](h) }

// Role prepares each host's operating system.
type Role struct{}

// Configure reads the settings of each host.
func (Role) Configure(r *spec.Reader, _ *spec.Cluster) {
	for _, h := range r.Hosts(nil) {
		spec.SetPart(h.Host, readSettings(h.Reader))
	}
}

func readSettings(r *spec.Reader) Settings {
	s := Settings{
		SetHostname: setHostname.Get(r),
		SELinux:     selinuxMode.Get(r),
		SysctlFile:  sysctlFile.Get(r),
		Sysctls:     map[string]string{},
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
)

func init() {
	vars.Ignored("ntp_enabled ntp_manage_config ntp_force_sync_immediately ntp_timezone", "off", "spray compares the clocks, but does not set them", "run a time daemon on the hosts")
	vars.Ignored("system_upgrade", "off", "spray does not upgrade the operating system", "remove it")
	vars.Ignored(`centos_fastestmirror_enabled coreos_locksmithd_disable epel_enabled openeuler_metalink_enabled rhel_enable_repos=on use_oracle_public_repo=on rh_subscription_org_id
		rh_subscription_username skip_http_proxy_on_os_packages ubuntu_kernel_unattended_upgrades_disabled ubuntu_stop_unattended_upgrades disable_fapolicyd=on
		sysctl_ignore_unknown_keys kubectl_alias`, "off", "spray does not prepare this part of the operating system", "remove it, and declare the work in hooks_before_install")
}
