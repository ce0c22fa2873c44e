package spec

var (
	loginVars  = &section{title: "Reaching a host", perHost: true}
	hostVars   = &section{title: "A host's name, addresses and directories", perHost: true}
	systemVars = &section{title: "Host preparation", perHost: true}
)

var (
	sshHost       = declare(loginVars, word, "ansible_host ansible_ssh_host", "", "The SSH address; else the inventory name. Never used as the node's address.").lastWins()
	sshPort       = declare(loginVars, port, "ansible_port ansible_ssh_port", "", "Else OpenSSH's configuration, else 22.").lastWins()
	sshUser       = declare(loginVars, text, "ansible_user ansible_ssh_user", "", "Else `-u`, else OpenSSH's configuration.").lastWins()
	sshKey        = declare(loginVars, text, "ansible_private_key_file ansible_ssh_private_key_file", "", "Else `--private-key`, the agent and OpenSSH's configuration.").lastWins()
	sshPassword   = declare(loginVars, password, "ansible_password ansible_ssh_pass ansible_ssh_password", "", "Else `-k`.").lastWins().hidden()
	sudoPassword  = declare(loginVars, password, "ansible_become_password ansible_become_pass ansible_sudo_pass", "", "The sudo password; else `-K`.").lastWins().hidden()
	sshArgs       = declare(loginVars, verbatim, "ansible_ssh_args", "", "OpenSSH options.")
	sshCommonArgs = declare(loginVars, verbatim, "ansible_ssh_common_args", "", "OpenSSH options; else `--ssh-common-args`. Where this is unset, a host named `bastion` is the jump host.")
	sshExtraArgs  = declare(loginVars, verbatim, "ansible_ssh_extra_args", "", "More OpenSSH options; else `--ssh-extra-args`.")
	sshCheckKeys  = declare(loginVars, boolean, "ansible_host_key_checking ansible_ssh_host_key_checking", "true", "false accepts a changed host key.").lastWins()
	connection    = declare(loginVars, oneOf("ssh", "smart", "paramiko", "paramiko_ssh", "ansible.builtin.ssh", "local", "ansible.builtin.local"), "ansible_connection", "ssh", "`local` runs on this machine; the others all mean SSH.")
)

var (
	nodeIP       = declare(hostVars, hostIP, "ip", "", "The address that services bind. Else the one that the node already has, else that of the default route.")
	nodeAccessIP = declare(hostVars, hostIP, "access_ip", "", "The address that other hosts dial; else `ip`.")
	apiBind      = declare(hostVars, anyIP, "kube_apiserver_bind_address", "0.0.0.0", "Every address, or the host's `ip`, which frees the port on a balancer's address. The API server's pod then also runs nginx, on 127.0.0.1.")
	nodeName     = declare(hostVars, text, "kube_override_hostname", "", "The Node's name; else the inventory name. Either is put in lower case.")
	nodeLabels   = declare(hostVars, labels, "node_labels", "", "Labels of the Node.")
	nodeTaints   = declare(hostVars, taints, "node_taints", "", "Taints of the Node.")

	binDir      = declare(hostVars, plainDir, "bin_dir", "/usr/local/bin", "Where programs go.")
	configDir   = declare(hostVars, ownDir, "kube_config_dir", "/etc/kubernetes", "Kubernetes' configuration. The control planes must agree on it and on the next two.")
	manifestDir = declare(hostVars, ownDir, "kube_manifest_dir", "{{ kube_config_dir }}/manifests", "Static pods.")
	certDir     = declare(hostVars, ownDir, "kube_cert_dir", "{{ kube_config_dir }}/ssl", "Certificates and keys.")
)

var (
	setHostname  = declare(systemVars, boolean, "override_system_hostname", "true", "Give the machine its node's name.")
	selinuxState = declare(systemVars, oneOf("enforcing", "permissive", "disabled"), "preinstall_selinux_state", "permissive", "On hosts that have SELinux.")
	sysctlFile   = declare(systemVars, absolutePath, "sysctl_file_path", "/etc/sysctl.d/99-sysctl.conf", "Where kernel settings are kept.")
	extraSysctls = declare(systemVars, sysctls, "additional_sysctl", "", "More kernel settings.")
	ignoreChecks = declare(systemVars, boolean, "ignore_assert_errors", "false", "Failed host checks only warn. Faults in the inventory still stop a run.")
	probePorts   = declare(systemVars, boolean, "ping_access_ip", "true", "Probe the cluster's ports between hosts before installing.")

	httpProxy    = declare(systemVars, proxyURL, "http_proxy", "", "For downloads, packages and image pulls.")
	httpsProxy   = declare(systemVars, proxyURL, "https_proxy", "", "Likewise.")
	proxyCA      = declare(systemVars, absolutePath, "https_proxy_cert_file", "", "A file on the hosts with the authority of a proxy that intercepts TLS. Downloads and containerd trust it; apt and dnf need it in the host's own store.")
	noProxy      = declare(systemVars, words, "no_proxy", "", "What to reach directly. The cluster's ranges and domain, the balancer, the control planes and the host itself are always added; other workers never are.")
	extraNoProxy = declare(systemVars, words, "additional_no_proxy", "", "More of the same.")
)
