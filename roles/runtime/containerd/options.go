package containerd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// A place is the part of containerd's configuration that has a key. The CRI's parts move between versions of the file.
type place int

const (
	inDaemon place = iota
	inRuntime
	inImages
)

// An option is a variable that sets one key, from containerd 1.minor on. While it is unset, the key is not written.
type option struct {
	vars.Binding
	place place
	minor int
}

func bind[T any](in place, minor int, key string, k vars.Kind[T], name, fallback, help string) option {
	return option{vars.Bind(key, spec.ContainerdVars, k, name, fallback, help), in, minor}
}

var listenAddress = vars.TextWhere("an address with a port, such as 127.0.0.1:1338", func(s string) bool { return portOf(s) > 0 })

func portOf(address string) int {
	_, port, _ := net.SplitHostPort(address)
	n, _ := vars.Port.Parse(vars.ValueOf(port)) // a faulty one is 0
	return n
}

var (
	metricsAddress = bind(inDaemon, 0, "metrics.address", listenAddress, "containerd_metrics_address", "", "Where containerd serves Prometheus metrics, at `/v1/metrics`.")
	enableCDI      = bind(inRuntime, 7, "enable_cdi", vars.Boolean, "enable_cdi", "false",
		"containerd gives containers the devices that `/etc/cdi` and `/var/run/cdi` describe. From 2.0 it always does.")
	enableNRI = vars.Declare(spec.ContainerdVars, vars.Boolean, "nri_enabled", "",
		"Let plugins of the Node Resource Interface connect to containerd, from 1.7 on. Unset, it is off in 1.7 and on from 2.0.")

	options = []option{
		bind(inDaemon, 0, "oom_score", vars.Between("a number from -1000 to 1000", -1000, 1000), "containerd_oom_score", "0", "containerd's own OOM score. With 0 it keeps its unit's, -999."),
		bind(inDaemon, 0, "grpc.max_recv_message_size", vars.Count, "containerd_grpc_max_recv_message_size", "16777216", "The largest request that containerd takes, in bytes."),
		bind(inDaemon, 0, "grpc.max_send_message_size", vars.Count, "containerd_grpc_max_send_message_size", "16777216", "The largest answer that containerd gives, in bytes."),
		bind(inDaemon, 0, "debug.level", vars.Matching("trace, debug, info, warn, error, fatal or panic", `(?i)trace|debug|info|warn(ing)?|error|fatal|panic`),
			"containerd_debug_level", "info", "How much containerd logs."),
		bind(inDaemon, 0, "debug.format", vars.OneOf("text", "json"), "containerd_debug_format", "", "The format of containerd's log."),
		bind(inDaemon, 0, "debug.address", vars.Word, "containerd_debug_address", "", "The socket's path, or the address, at which containerd serves its profiler."),
		bind(inDaemon, 0, "debug.uid", vars.Count, "containerd_debug_uid", "0", "The owner of containerd's debug socket."),
		bind(inDaemon, 0, "debug.gid", vars.Count, "containerd_debug_gid", "0", "The group of containerd's debug socket."),
		metricsAddress,
		bind(inDaemon, 0, "metrics.grpc_histogram", vars.Boolean, "containerd_metrics_grpc_histogram", "false", "containerd's metrics include the durations of its requests."),
		bind(inRuntime, 0, "max_container_log_line_size", vars.Integer, "containerd_max_container_log_line_size", "16384",
			"containerd splits a longer line of a container's log. -1 is no limit."),
		bind(inRuntime, 0, "enable_selinux", vars.Boolean, "containerd_enable_selinux", "false", "containerd gives containers SELinux labels."),
		bind(inRuntime, 0, "disable_apparmor", vars.Boolean, "containerd_disable_apparmor", "false", "containerd gives containers no AppArmor profile."),
		bind(inRuntime, 4, "tolerate_missing_hugetlb_controller", vars.Boolean, "containerd_tolerate_missing_hugetlb_controller", "true",
			"containerd starts containers on a kernel that cannot limit huge pages."),
		bind(inRuntime, 4, "disable_hugetlb_controller", vars.Boolean, "containerd_disable_hugetlb_controller", "true", "containerd does not limit a container's huge pages."),
		enableCDI,
		bind(inImages, 4, "discard_unpacked_layers", vars.Boolean, "containerd_discard_unpacked_layers", "false",
			"containerd deletes an image's compressed layers once it has unpacked them."),
		bind(inImages, 7, "image_pull_progress_timeout", vars.Period, "containerd_image_pull_progress_timeout", "5m", "containerd ends a pull that makes no progress for this long."),
	}
)

// nriKey stands for enableNRI in Settings.Options.
const nriKey = "nri"

// readOptions returns the options that the inventory sets, and that h's containerd has.
func readOptions(h spec.HostReader) map[string]vars.Value {
	values := map[string]vars.Value{}
	put := func(key string, v vars.Value, minor int, by vars.Var) {
		if h.Release.Containerd.AtLeast(1, minor) {
			values[key] = v
		} else if !v.Is("false") && h.KnowsVersion() && !h.Runtime.Foreign() {
			h.Warn(fmt.Sprintf("needs containerd 1.%d, and has no effect on %s", minor, h.Release.Containerd.Line()), "raise containerd_version", by)
		}
	}
	for _, o := range options {
		if v, set := o.Read(h); set {
			put(o.Target, v, o.minor, o)
		}
	}
	if on, set := enableNRI.Lookup(h); set {
		put(nriKey, vars.ValueOf(on), 7, enableNRI)
	}
	if h.Release.Containerd.AtLeast(2, 0) {
		delete(values, enableCDI.Target)
	}
	address, _ := values[metricsAddress.Target].Scalar()
	h.ClaimPort(portOf(address), metricsAddress)
	return values
}

// optionTables returns the options and the tracing, in the version of the file that h's containerd reads.
func optionTables(h *spec.Host) table {
	want, version, config := Of(h), release.ContainerdTraits(h.Release.Containerd).ConfigVersion, table{}
	put := func(value any, keys ...string) {
		for i := len(keys) - 1; i > 0; i-- {
			value = table{keys[i]: value}
		}
		merge(config, table{keys[0]: value})
	}
	for _, o := range options {
		switch v, set := want.Options[o.Target]; {
		case !set:
		case o.place == inDaemon:
			put(native(v), strings.Split(o.Target, ".")...)
		case version > 2:
			put(native(v), "plugins", vars.If(o.place == inImages, imagesPlugin, runtimePlugin), o.Target)
		case o.Target == "discard_unpacked_layers":
			put(native(v), "plugins", criPlugin, "containerd", o.Target)
		default:
			put(native(v), "plugins", criPlugin, o.Target)
		}
	}
	if on, set := want.Options[nriKey]; set {
		put(on.Is("false"), "plugins", "io.containerd.nri.v1.nri", "disable")
	}
	// The early patches of 1.6 and 1.7 read no environment. The later ones, and 2.0, read nothing else.
	if t := want.Tracing; t != nil && version == 2 {
		_, address, _ := strings.Cut(t.URL, "://")
		put(table{"endpoint": vars.If(t.Protocol == "grpc", address, t.URL), "protocol": t.Protocol, "insecure": strings.HasPrefix(t.URL, "http:")},
			"plugins", "io.containerd.tracing.processor.v1.otlp")
		put(table{"sampling_ratio": t.Ratio, "service_name": t.Service}, "plugins", "io.containerd.internal.v1.tracing")
	}
	if version >= 4 {
		moveServers(config)
	}
	return config
}

// native returns an inventory's value as TOML has it. Templates yield text for a switch, which containerd would refuse.
func native(v vars.Value) any {
	var items []vars.Value
	var fields map[string]vars.Value
	text, _ := v.Scalar()
	switch {
	case v.IsList() && json.Unmarshal(v.JSON, &items) == nil:
		list := []any{}
		for _, item := range items {
			list = append(list, native(item))
		}
		return list
	case v.IsMap() && json.Unmarshal(v.JSON, &fields) == nil:
		t := table{}
		for key, field := range fields {
			if !field.Blank() {
				t[key] = native(field)
			}
		}
		return t
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "false"):
		return strings.EqualFold(text, "true")
	case v.IsText() || v.Blank():
		return text
	}
	if n, err := strconv.ParseInt(string(v.JSON), 10, 64); err == nil {
		return n
	}
	n, _ := strconv.ParseFloat(string(v.JSON), 64) // JSON has nothing else
	return n
}

// Tracing says where containerd sends its OpenTelemetry spans.
type Tracing struct {
	URL, Protocol, Service string
	Ratio                  float64
}

var (
	tracingOn       = vars.Declare(spec.ContainerdVars, vars.Boolean, "containerd_tracing_enabled", "false", "Have containerd send traces to an OpenTelemetry collector.")
	tracingEndpoint = vars.Declare(spec.ContainerdVars, vars.Matching("HOST:PORT, or a URL without a login", `[^\s@]+`), "containerd_tracing_endpoint", "[::]:4317",
		"The collector of containerd's traces. It is reached over TLS unless this begins with `http://`.")
	tracingProtocol = vars.Declare(spec.ContainerdVars, vars.OneOf("grpc", "http/protobuf"), "containerd_tracing_protocol", "grpc", "How containerd sends its traces.")
	tracingRatio    = vars.Declare(spec.ContainerdVars, vars.ScalarOf("a number from 0 to 1", func(s string) (float64, bool) {
		n, err := strconv.ParseFloat(s, 64)
		return n, err == nil && n >= 0 && n <= 1
	}), "containerd_tracing_sampling_ratio", "1", "The share of its requests that containerd traces.")
	tracingService = vars.Declare(spec.ContainerdVars, vars.Text, "containerd_tracing_service_name", "containerd", "The service's name in containerd's traces.")
)

func readTracing(r *spec.Reader) *Tracing {
	if !tracingOn.Get(r) {
		return nil
	}
	t := &Tracing{URL: tracingEndpoint.Get(r), Protocol: tracingProtocol.Get(r), Service: tracingService.Get(r), Ratio: tracingRatio.Get(r)}
	if !strings.Contains(t.URL, "://") {
		t.URL = "https://" + t.URL
	}
	return t
}

// environment returns the variables that turn tracing on. t may be nil.
func (t *Tracing) environment() []string {
	if t == nil {
		return nil
	}
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + t.URL, "OTEL_EXPORTER_OTLP_PROTOCOL=" + t.Protocol, "OTEL_SERVICE_NAME=" + t.Service,
		"OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=" + strconv.FormatFloat(t.Ratio, 'f', -1, 64)}
}

var extraArgs = vars.Declare(spec.ContainerdVars, vars.Verbatim, "containerd_extra_args", "",
	"TOML that is merged into containerd's `config.toml`. It beats the other variables.")

// readExtra returns the operator's TOML, if containerd can run with it.
func readExtra(r *spec.Reader) []byte {
	text := []byte(extraArgs.Get(r))
	var extra table
	if err := toml.Unmarshal(text, &extra); err != nil {
		r.Refuse("is not TOML: "+strings.TrimPrefix(err.Error(), "toml: "), "correct it", extraArgs)
		return nil
	}
	for key, instead := range map[string]string{"version": "", "root": "use containerd_storage_dir", "state": "use containerd_state_dir"} {
		if _, set := extra[key]; set {
			r.Refuse("sets "+key+", which spray manages", cmp.Or(instead, "remove that line"), extraArgs)
		}
	}
	if dropMirrors(extra) {
		r.Warn("has a registry's mirrors or TLS settings, which are left out: containerd does not start with those beside /etc/containerd/certs.d",
			"move them to containerd_registries_mirrors", extraArgs)
	}
	hideLogins(r, extra, false)
	return text
}

// dropMirrors deletes the settings that hosts.toml has replaced, and reports whether there were any.
func dropMirrors(config table) (found bool) {
	drop := func(t table, key string) {
		_, set := t[key]
		found = found || set
		delete(t, key)
	}
	for _, plugin := range []string{criPlugin, imagesPlugin} {
		registry := child(config, "plugins", plugin, "registry")
		drop(registry, "mirrors")
		for host := range child(registry, "configs") {
			drop(child(registry, "configs", host), "tls")
		}
	}
	return found
}

func hideLogins(r *spec.Reader, t table, inLogin bool) {
	for key, value := range t {
		if text, isText := value.(string); isText && inLogin && key != "username" {
			r.Hide(text)
		}
		hideLogins(r, child(t, key), inLogin || key == "auth" || key == "auths")
	}
}

// extraTables returns the operator's TOML in the version of the file that h's containerd reads, so that it outlasts an upgrade.
func extraTables(h *spec.Host) (table, error) {
	extra, traits := table{}, release.ContainerdTraits(h.Release.Containerd)
	if err := toml.Unmarshal(Of(h).Extra, &extra); err != nil {
		return nil, fmt.Errorf("%s is not TOML: %w", extraArgs.Name, err)
	}
	if traits.ConfigPath {
		dropMirrors(extra)
	}
	if traits.ConfigVersion >= 3 {
		splitCRI(child(extra, "plugins"))
	}
	if traits.ConfigVersion >= 4 {
		moveServers(extra)
	}
	return extra, nil
}
