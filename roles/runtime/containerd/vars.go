package containerd

import (
	"encoding/base64"
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	// A registry's name becomes a directory's.
	registryName = vars.ScalarOf("a registry's host name, with its port if it has one", func(s string) (string, bool) {
		s = strings.TrimRight(strings.TrimPrefix(strings.TrimPrefix(s, "https://"), "http://"), "/")
		if s == "*" || s == "_default" {
			return "_default", true
		}
		return s, vars.ImagePattern.MatchString(s) && !strings.Contains(s, "/") && strings.Trim(s, ".") != ""
	})
	registryURL = vars.ScalarOf("a URL", func(s string) (string, bool) {
		if !strings.Contains(s, "://") {
			s = "https://" + s
		}
		return s, vars.IsURL(s)
	})
	pathList = vars.ListOf("a list of paths", vars.AbsolutePath)

	mirror = vars.RecordOf("{host, capabilities, skip_verify, override_path, ca, client, header}", func(rec *vars.Record) spec.Mirror {
		m := spec.Mirror{
			Host:         vars.Need(rec, "host", registryURL),
			Capabilities: vars.Take(rec, "capabilities", vars.ListOf("a list", vars.OneOf("pull", "resolve", "push", "referrers"))),
			SkipVerify:   vars.Take(rec, "skip_verify", vars.Boolean),
			OverridePath: vars.Take(rec, "override_path", vars.Boolean),
			CA:           vars.Take(rec, "ca", pathList),
			Client:       vars.Take(rec, "client", vars.ListOf("a list of [certificate, key]", pathList)),
			Header:       vars.Take(rec, "header", vars.MapOf("a map", vars.Matching("a header's name", `[\w-]+`), headerValues)),
		}
		if len(m.Capabilities) == 0 {
			m.Capabilities = []string{"pull", "resolve"}
		}
		return m
	})
	// A header's value may have commas of its own.
	headerValues = vars.Kind[[]string]{Name: "text or a list", Parse: func(v vars.Value) ([]string, error) {
		if v.IsList() {
			return vars.ListOf("a list", vars.Text).Parse(v)
		}
		s, err := vars.Text.Parse(v)
		return []string{s}, err
	}}
	registries = vars.ListOf("a list of {prefix, server, mirrors}", vars.RecordOf("{prefix, server, mirrors}", func(rec *vars.Record) spec.Registry {
		return spec.Registry{Prefix: vars.Need(rec, "prefix", registryName), Server: vars.Take(rec, "server", registryURL), Mirrors: vars.Take(rec, "mirrors", vars.ListOf("a list", mirror))}
	}))
	registryMap = vars.MapOf("a map of registry to URLs", registryName, vars.ListOf("a list of URLs", registryURL))

	logins = vars.ListOf("a list of {registry, username, password}", vars.RecordOf("{registry, username, password} or {registry, auth}", func(rec *vars.Record) spec.Login {
		l := spec.Login{Registry: vars.Need(rec, "registry", registryName), Username: vars.Take(rec, "username", vars.Text), Password: vars.Take(rec, "password", vars.Password), Auth: vars.Take(rec, "auth", vars.Word)}
		rec.Refuse(l.Auth == "" && (l.Username == "" || l.Password == ""), "lacks a username or a password", "give both, or auth")
		pair, err := base64.StdEncoding.DecodeString(l.Auth)
		rec.Refuse(l.Auth != "" && (err != nil || !strings.Contains(string(pair), ":")), "has an auth that is not user:password in base64", "correct it")
		return l
	}))

	// tomlValue relies on JSON's scalars and lists being TOML's too.
	tomlValue = vars.Kind[string]{Name: "true, false, a number, text or a list", Parse: func(v vars.Value) (string, error) {
		if v.IsList() {
			_, err := vars.ListOf("a list", vars.Text).Parse(v)
			return string(v.JSON), err
		}
		s, err := vars.Text.Parse(v)
		// Templates and -e yield text for everything, and containerd refuses "true" for a switch.
		if lower := strings.ToLower(s); lower == "true" || lower == "false" {
			return lower, nil
		}
		if v.IsText() || v.Blank() {
			return string(vars.ValueOf(s).JSON), err
		}
		return string(v.JSON), err
	}}
)

var (
	unprivilegedPorts = vars.Declare(spec.ContainerdVars, vars.Boolean, "containerd_enable_unprivileged_ports", "false",
		"Let a pod bind ports below 1024 without root. Unset, a node keeps what it has, and a new one follows the control planes.")
	unprivilegedICMP = vars.Declare(spec.ContainerdVars, vars.Boolean, "containerd_enable_unprivileged_icmp", "false",
		"Let a pod ping without root. Unset, a node keeps what it has, and a new one follows the control planes.")

	unitLimit = vars.Matching("a number, infinity, or SOFT:HARD", `(\d+[KMGT]?|infinity)(:(\d+[KMGT]?|infinity))?`)
	// Containers inherit these. 1024 files are too few for a server, and some programs walk all of an infinite limit.
	containerdLimits = []vars.Binding{
		vars.Bind("LimitNOFILE", spec.ContainerdVars, unitLimit, "containerd_limit_open_file_num", "65535:1048576", "The open files of containerd and of its containers."),
		vars.Bind("LimitNPROC", spec.ContainerdVars, unitLimit, "containerd_limit_proc_num", "infinity", "The processes of containerd and of its containers."),
		vars.Bind("LimitCORE", spec.ContainerdVars, unitLimit, "containerd_limit_core", "infinity", "The size of a core dump of containerd or of a container."),
		vars.Bind("LimitMEMLOCK", spec.ContainerdVars, unitLimit, "containerd_limit_mem_lock", "infinity", "The memory that containerd or a container may lock."),
	}
)

var (
	snapshotter        = vars.Declare(spec.ContainerdVars, vars.Matching("a name", `[\w.-]+`), "containerd_snapshotter", "overlayfs", "How layers are stored.")
	runtimeArgs        = vars.Declare(spec.ContainerdVars, vars.MapOf("a map", vars.Matching("a TOML key", `[\w-]+`), tomlValue), "containerd_extra_runtime_args", "", "More keys for the CRI runtime plugin.")
	registryMirrors    = vars.Declare(spec.ContainerdVars, registries, "containerd_registries_mirrors", "", "Each mirror is `{host, capabilities, skip_verify, override_path, ca, client, header}`.").Hidden()
	oldRegistries      = vars.Declare(spec.ContainerdVars, registryMap, "containerd_registries", "", "The older form of the same.")
	insecureRegistries = vars.Declare(spec.ContainerdVars, registryMap, "containerd_insecure_registries", "", "The older form, without TLS verification.")
	registryLogins     = vars.Declare(spec.ContainerdVars, logins, "containerd_registry_auth", "", "Credentials; `auth` may stand for both user and password.").Hidden()
)

func init() {
	vars.Ignored("deploy_container_engine", "on", "spray installs and configures containerd on every node", "remove it")
	vars.Refused("kata_containers_enabled gvisor_enabled crun_enabled youki_enabled containerd_additional_runtimes", "off", "containers run only with runc", "remove it")
	vars.Refused("containerd_default_runtime", "runc", "containers run only with runc", "remove it")
	vars.Refused("containerd_enable_selinux", "off", "spray does not have containerd give containers SELinux labels", "remove it, and set enable_selinux in containerd_extra_runtime_args")
	vars.Ignored("containerd_extra_args containerd_metrics_address containerd_base_runtime_specs", "off", "spray does not write this part of containerd's configuration", "see containerd_extra_runtime_args")
	vars.Ignored(`containerd_base_runtime_spec_rlimit_nofile=65535 containerd_default_base_runtime_spec_patch containerd_runc_runtime containerd_debug_address containerd_debug_format
		containerd_debug_level=info containerd_debug_uid containerd_debug_gid containerd_disable_apparmor containerd_disable_hugetlb_controller=on
		containerd_tolerate_missing_hugetlb_controller=on containerd_discard_unpacked_layers=on containerd_grpc_max_recv_message_size=16777216
		containerd_grpc_max_send_message_size=16777216 containerd_image_pull_progress_timeout=5m containerd_max_container_log_line_size=16384
		containerd_metrics_grpc_histogram containerd_oom_score containerd_tracing_enabled enable_cdi nri_enabled=on runc_enabled`,
		"off", "spray does not write this setting of containerd", "remove it, and see containerd_extra_runtime_args")
}
