package etcd

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

const limitHelp = " As in Kubespray, it applies only with `etcd_deployment_type: docker`."

var (
	memoryLimit = vars.Declare(spec.EtcdVars, vars.ScalarOf("a size such as 512M, or 0 for no limit", parseSize), "etcd_memory_limit", "",
		"The most memory that etcd's service may use."+limitHelp)
	cpuShares = vars.Declare(spec.EtcdVars, vars.ScalarOf("CPU shares such as 300m", parseShares), "etcd_cpu_limit", "",
		"The share of a busy host's CPUs that etcd's service gets, where other services have 1024."+limitHelp)
	diskWeight = vars.Declare(spec.EtcdVars, vars.Between("a number up to 1000", 0, 1000), "etcd_blkio_weight", "",
		"The share of a busy disk that etcd's service gets, where other services have 500."+limitHelp)
)

var sizePattern = regexp.MustCompile(`^(\d{1,13}(?:\.\d+)?) ?([kmgt]?)i?b?$`)

// parseSize reads a size as Docker does, to which every unit is a power of 1024. Docker starts no container with less than 6 MiB.
func parseSize(text string) (bytes int64, ok bool) {
	m := sizePattern.FindStringSubmatch(strings.ToLower(text))
	if m == nil {
		return 0, false
	}
	size, err := strconv.ParseFloat(m[1], 64)
	size *= math.Pow(1024, float64(strings.LastIndex("-kmgt", vars.If(m[2] == "", "-", m[2]))))
	return int64(size), err == nil && (size == 0 || size >= 6<<20) && size < 1<<60
}

func parseShares(text string) (int, bool) {
	shares, err := strconv.Atoi(strings.TrimSuffix(text, "m"))
	return shares, err == nil && shares >= 0 && shares <= 1<<18
}

// readLimits returns the lines that give the member's unit the limits that its container had. systemd's usual weight is 100.
func readLimits(h spec.HostReader) (lines []string) {
	memory, shares, weight := memoryLimit.Get(h), cpuShares.Get(h), diskWeight.Get(h)
	if !h.Source.EtcdInDocker() || h.Paths.StackedEtcd {
		return nil
	}
	if memory > 0 {
		lines = append(lines, fmt.Sprint("MemoryMax=", memory))
	}
	if shares > 0 {
		lines = append(lines, fmt.Sprint("CPUWeight=", min(max(shares*100/1024, 1), 10000)))
	}
	if weight > 0 {
		lines = append(lines, fmt.Sprint("IOWeight=", max(weight*100/500, 1)))
	}
	return lines
}
