package etcd

import (
	"cmp"
	"strconv"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	tracingOn = vars.Declare(spec.EtcdVars, vars.Boolean, "etcd_experimental_enable_distributed_tracing", "false",
		"Have etcd send traces to an OpenTelemetry collector. Needs etcd 3.5.")
	tracingAddress = vars.Declare(spec.EtcdVars, vars.Word, "etcd_experimental_distributed_tracing_address", "localhost:4317",
		"The host and port of the collector to which etcd sends its traces.")
	tracingService = vars.Declare(spec.EtcdVars, vars.Word, "etcd_experimental_distributed_tracing_service_name", "etcd", "The name of the service in etcd's traces.")
	tracingRate    = vars.Declare(spec.EtcdVars, vars.Between("a number up to 1000000", 0, 1e6), "etcd_experimental_distributed_tracing_sample_rate", "100",
		"How many of a million requests etcd traces.")
)

const experimental = "ETCD_EXPERIMENTAL_"

// tracingStems are the names of the settings, after their prefix: the switch, the address, the service, the instance and the rate.
var tracingStems = [...]string{
	"ENABLE_DISTRIBUTED_TRACING", "DISTRIBUTED_TRACING_ADDRESS", "DISTRIBUTED_TRACING_SERVICE_NAME", "DISTRIBUTED_TRACING_INSTANCE_ID", "DISTRIBUTED_TRACING_SAMPLING_RATE",
}

// tracingSettings returns the names of the settings, as any version spells them.
func tracingSettings() (names []string) {
	for _, stem := range tracingStems {
		names = append(names, experimental+stem, "ETCD_"+stem)
	}
	return names
}

// readTracing returns the member's settings for tracing, as its version spells them.
func readTracing(h spec.HostReader, e Settings) map[string]string {
	values := [len(tracingStems)]string{"true", tracingAddress.Get(h), tracingService.Get(h), cmp.Or(e.MemberName, h.NodeName), strconv.Itoa(tracingRate.Get(h))}
	if !tracingOn.Get(h) {
		return nil
	}
	if !h.Release.Etcd.AtLeast(3, 5) {
		h.Warn("has no effect on etcd "+h.Release.Etcd.Line(), "tracing begins with etcd 3.5", tracingOn)
		return nil
	}
	env := map[string]string{}
	for i, stem := range tracingStems {
		env[experimental+stem] = values[i]
	}
	env, _ = release.EtcdTraits(h.Release.Etcd).Translate(env)
	return env
}
