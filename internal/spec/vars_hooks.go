package spec

var hookVars = &section{title: "Your own steps", perHost: true}

var (
	beforeInstall = declare(hookVars, hookList(true), "hooks_before_install", "", "[Files, packages and commands](hooks.md) that come before all else on the host.")
	afterInstall  = declare(hookVars, hookList(true), "hooks_after_install", "", "Those that come once the host has taken its roles.")
	beforeUpgrade = declare(hookVars, hookList(false), "hooks_before_node_upgrade", "", "Those that come before the node is drained for an upgrade.")
	afterUpgrade  = declare(hookVars, hookList(false), "hooks_after_node_upgrade", "", "Those that come once it is upgraded and Ready, before it is uncordoned.")
)

var unbuiltHooks = []unbuilt{
	{"post_upgrade_hooks", "off", false, "spray runs no Ansible tasks", "declare their work in hooks_after_node_upgrade"},
	{"skip_downloads", "off", false, "a host gets what it lacks, and nothing else", "for hosts without the internet, use --bundle"},
}
