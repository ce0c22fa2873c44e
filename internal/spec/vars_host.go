package spec

import "github.com/spray/spray/internal/vars"

var (
	sshHost       = vars.Declare(loginVars, vars.Word, "ansible_host ansible_ssh_host", "", "The SSH address; else the inventory name. Never used as the node's address.").LastWins()
	sshPort       = vars.Declare(loginVars, vars.Port, "ansible_port ansible_ssh_port", "", "Else OpenSSH's configuration, else 22.").LastWins()
	sshUser       = vars.Declare(loginVars, vars.Text, "ansible_user ansible_ssh_user", "", "Else `-u`, else OpenSSH's configuration.").LastWins()
	sshKey        = vars.Declare(loginVars, vars.Text, "ansible_private_key_file ansible_ssh_private_key_file", "", "Else `--private-key`, the agent and OpenSSH's configuration.").LastWins()
	sshPassword   = vars.Declare(loginVars, vars.Password, "ansible_password ansible_ssh_pass ansible_ssh_password", "", "Else `-k`.").LastWins().Hidden()
	sudoPassword  = vars.Declare(loginVars, vars.Password, "ansible_become_password ansible_become_pass ansible_sudo_pass", "", "The sudo password; else `-K`.").LastWins().Hidden()
	sshArgs       = vars.Declare(loginVars, vars.Verbatim, "ansible_ssh_args", "", "OpenSSH options.")
	sshCommonArgs = vars.Declare(loginVars, vars.Verbatim, "ansible_ssh_common_args", "", "OpenSSH options; else `--ssh-common-args`. Where this is unset, a host named `bastion` is the jump host.")
	sshExtraArgs  = vars.Declare(loginVars, vars.Verbatim, "ansible_ssh_extra_args", "", "More OpenSSH options; else `--ssh-extra-args`.")
	sshCheckKeys  = vars.Declare(loginVars, vars.Boolean, "ansible_host_key_checking ansible_ssh_host_key_checking", "true", "false accepts a changed host key.").LastWins()
	connection    = vars.Declare(loginVars, vars.OneOf("ssh", "smart", "paramiko", "paramiko_ssh", "ansible.builtin.ssh", "local", "ansible.builtin.local"), "ansible_connection", "ssh", "`local` runs on this machine; the others all mean SSH.")
)

var (
	NodeIP       = vars.Declare(HostVars, vars.HostIP, "ip", "", "The address that services bind. Else the one that the node already has, else that of the default route.")
	nodeAccessIP = vars.Declare(HostVars, vars.HostIP, "access_ip", "", "The address that other hosts dial; else `ip`.")
	APIBind      = vars.Declare(HostVars, vars.AnyIP, "kube_apiserver_bind_address", "0.0.0.0", "Every address, or the host's `ip`, which frees the port on a load balancer's address. The API server's pod then also runs nginx, on 127.0.0.1.")
	nodeName     = vars.Declare(HostVars, vars.Text, "kube_override_hostname", "", "The Node's name; else the inventory name. Either is put in lower case.")

	binDir      = vars.Declare(HostVars, vars.PlainDir, "bin_dir", "/usr/local/bin", "Where programs go.")
	configDir   = vars.Declare(HostVars, OwnDir, "kube_config_dir", "/etc/kubernetes", "Kubernetes' configuration. The control planes must agree on it and on the next two.")
	manifestDir = vars.Declare(HostVars, OwnDir, "kube_manifest_dir", "{{ kube_config_dir }}/manifests", "Static pods.")
	certDir     = vars.Declare(HostVars, OwnDir, "kube_cert_dir", "{{ kube_config_dir }}/ssl", "Certificates and keys.")
)

var (
	httpProxy    = vars.Declare(SystemVars, vars.ProxyURL, "http_proxy", "", "For downloads, packages and image pulls.")
	httpsProxy   = vars.Declare(SystemVars, vars.ProxyURL, "https_proxy", "", "Likewise.")
	proxyCA      = vars.Declare(SystemVars, vars.AbsolutePath, "https_proxy_cert_file", "", "A file on the hosts with the CA of a proxy that intercepts TLS. Downloads and containerd trust it; apt and dnf need it in the host's own store.")
	noProxy      = vars.Declare(SystemVars, vars.Words, "no_proxy", "", "What to reach directly. The cluster's ranges and domain, the load balancer, the control planes and the host itself are always added; other workers never are.")
	extraNoProxy = vars.Declare(SystemVars, vars.Words, "additional_no_proxy", "", "More of the same.")
)
