package spec

import "github.com/spray/spray/internal/vars"

var (
	sshHost = vars.Declare(loginVars, vars.Word, "ansible_host ansible_ssh_host", "",
		"The SSH address, which is never used as the node's address. The default is the inventory name.").LastWins()
	sshPort = vars.Declare(loginVars, vars.Port, "ansible_port ansible_ssh_port", "",
		"The SSH port. The default is from OpenSSH's configuration, else 22.").LastWins()
	sshUser = vars.Declare(loginVars, vars.Text, "ansible_user ansible_ssh_user", "",
		"The SSH user. The default is from `-u`, else from OpenSSH's configuration.").LastWins()
	sshKey = vars.Declare(loginVars, vars.Text, "ansible_private_key_file ansible_ssh_private_key_file", "",
		"The SSH key's file. The default is from `--private-key`, the agent and OpenSSH's configuration.").LastWins()
	sshPassword = vars.Declare(loginVars, vars.Password, "ansible_password ansible_ssh_pass ansible_ssh_password", "",
		"The SSH password. The default is from `-k`.").LastWins().Hidden()
	sudoPassword = vars.Declare(loginVars, vars.Password, "ansible_become_password ansible_become_pass ansible_sudo_pass", "",
		"The sudo password. The default is from `-K`.").LastWins().Hidden()
	sshArgs       = vars.Declare(loginVars, vars.Verbatim, "ansible_ssh_args", "", "Options for OpenSSH.")
	sshCommonArgs = vars.Declare(loginVars, vars.Verbatim, "ansible_ssh_common_args", "",
		"Options for OpenSSH. The default is `--ssh-common-args`. Where this is unset, a host named `bastion` is the jump host.")
	sshExtraArgs = vars.Declare(loginVars, vars.Verbatim, "ansible_ssh_extra_args", "",
		"More options for OpenSSH. The default is `--ssh-extra-args`.")
	sshTimeout = vars.Declare(loginVars, vars.Duration, "ansible_timeout ansible_ssh_timeout", "",
		"How long connecting over SSH, logging in and becoming root may take. The default is from `--timeout`, else from `ansible.cfg` or OpenSSH's configuration, else 10 s.").LastWins()
	sshCheckKeys = vars.Declare(loginVars, vars.Boolean, "ansible_host_key_checking ansible_ssh_host_key_checking", "true",
		"Check the host's SSH key; false accepts a changed one.").LastWins()
	connection = vars.Declare(loginVars, vars.OneOf("ssh", "smart", "paramiko", "paramiko_ssh", "ansible.builtin.ssh", "local", "ansible.builtin.local"), "ansible_connection", "ssh",
		"How the host is reached: `local` runs on this machine, and the others all mean SSH.")
)

// A host's addresses, name and directories.
var (
	NodeIP = vars.Declare(HostVars, vars.HostAddress, "ip", "",
		"The address that services bind. The default is the one that the node already has, else that of the default route.")
	nodeAccessIP = vars.Declare(HostVars, vars.HostAddress, "access_ip", "", "The address that other hosts dial. The default is `ip`.")
	APIBind      = vars.Declare(HostVars, vars.AnyIP, "kube_apiserver_bind_address", "0.0.0.0",
		"Where the API server listens: on every address, or on the host's `ip`, which frees the port on a load balancer's address. "+
			"The API server's pod then also runs nginx, on 127.0.0.1.")
	nodeName = vars.Declare(HostVars, vars.Text, "kube_override_hostname", "",
		"The Node's name. The default is the inventory name. Either is put in lower case.")

	binDir    = vars.Declare(HostVars, vars.PlainDir, "bin_dir", "/usr/local/bin", "The directory of programs.")
	configDir = vars.Declare(HostVars, OwnDir, "kube_config_dir", "/etc/kubernetes",
		"The directory of Kubernetes' configuration. The control planes must agree on it.")
	manifestDir = vars.Declare(HostVars, OwnDir, "kube_manifest_dir", "{{ kube_config_dir }}/manifests",
		"The directory of static pods. The control planes must agree on it.")
	certDir = vars.Declare(HostVars, OwnDir, "kube_cert_dir", "{{ kube_config_dir }}/ssl",
		"The directory of certificates and keys. The control planes must agree on it.")
)

var (
	httpProxy    = vars.Declare(SystemVars, vars.ProxyURL, "http_proxy", "", "The HTTP proxy for downloads, packages and image pulls.")
	httpsProxy   = vars.Declare(SystemVars, vars.ProxyURL, "https_proxy", "", "The HTTPS proxy for downloads, packages and image pulls.")
	proxyCA      = vars.Declare(SystemVars, vars.AbsolutePath, "https_proxy_cert_file", "", "A file on the hosts with the CA of a proxy that intercepts TLS. Downloads and containerd trust it; apt and dnf need it in the host's own store.")
	noProxy      = vars.Declare(SystemVars, vars.Shared(vars.Words), "no_proxy", "", "What to reach directly. The cluster's ranges and domain, the load balancer, the control planes and the host itself are always added; other workers never are.")
	extraNoProxy = vars.Declare(SystemVars, vars.Shared(vars.Words), "additional_no_proxy", "", "What to reach without the proxy, besides `no_proxy`.")
	noProxyList  = vars.Declare(SystemVars, vars.Shared(vars.Words), "additional_no_proxy_list", "", "What to reach without the proxy, besides `no_proxy` and `additional_no_proxy`.")
)
