package parts

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// DefaultKubernetes is the version of a lab that names none.
const DefaultKubernetes = "1.34.3"

const (
	containerdVersion = "2.3.4"
	cniVersion        = "1.9.1"
	crictlVersion     = "1.34.0"
	flannelVersion    = "0.28.11"
	kubeRouterVersion = "2.1.0"
	corednsVersion    = "1.14.7"
	oldCoreDNS        = "1.8.4"
	oldEtcd           = "3.4.16"
	sharedEtcdMinor   = 6 // the line of spray's own client
	nginxTag          = "1.30.1-alpine"
)

var (
	condaKubernetes = []string{
		"1.17.5", "1.18.8", "1.20.3", "1.21.2", "1.22.4", "1.23.6", "1.24.3",
		"1.25.3", "1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.0", "1.34.3",
	}
	sourceKubernetes = []string{"1.35.4", "1.36.3", "1.37.2"}
	pauseTags        = []string{"3.1", "3.2", "3.3", "3.4.1", "3.5", "3.6", "3.7", "3.8", "3.9", "3.10", "3.10.1", "3.10.2"}
)

// Selection is the Kubernetes versions of one lab. The first is the one to install.
type Selection []string

// Select checks that the lab has each version, with or without a leading v.
func Select(versions ...string) (Selection, error) {
	known := slices.Concat(slices.Sorted(maps.Keys(hyperkubePackages)), condaKubernetes, sourceKubernetes)
	var s Selection
	for _, given := range versions {
		v := strings.TrimPrefix(strings.TrimSpace(given), "v")
		if !slices.Contains(known, v) {
			return nil, fmt.Errorf("the lab has no Kubernetes %q; choose from %s", given, strings.Join(known, ", "))
		}
		if !slices.Contains(s, v) {
			s = append(s, v)
		}
	}
	return s, nil
}

// minor takes a version that Select has passed.
func minor(version string) int {
	n, _ := strconv.Atoi(strings.Split(version, ".")[1])
	return n
}

func (s Selection) hasUpTo(m int) bool {
	return slices.ContainsFunc(s, func(v string) bool { return minor(v) <= m })
}

func (s Selection) hasFrom(m int) bool {
	return slices.ContainsFunc(s, func(v string) bool { return minor(v) >= m })
}

// etcdFor lists the versions to serve: spray's default, then any later patch that its last release installs.
func etcdFor(kubernetes string) []string {
	switch m := minor(kubernetes); {
	case m <= 15:
		return []string{"3.2.21"}
	case m <= 16:
		return []string{"3.3.15"}
	case m <= 21:
		return []string{oldEtcd}
	case m <= 24:
		return []string{"3.5.33"}
	case m <= 33:
		return []string{"3.5.33", "3.5.37"}
	case m <= 36:
		return []string{"3.6.14", "3.6.17"}
	}
	return []string{"3.7.5"}
}

func (s Selection) etcd() []string {
	var versions []string
	for _, v := range s {
		versions = append(versions, etcdFor(v)...)
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}

// etcdPin returns the etcd for the version to install. It is empty in a lab that reaches 1.22, from where the lab has spray's defaults.
func (s Selection) etcdPin() string {
	if s.hasFrom(22) {
		return ""
	}
	return etcdFor(s[0])[0]
}

// coreDNS lists the versions to serve, the one to pin first.
func (s Selection) coreDNS() []string {
	var versions []string
	if s.hasUpTo(20) {
		versions = append(versions, oldCoreDNS)
	}
	if s.hasFrom(21) {
		versions = append(versions, corednsVersion)
	}
	return versions
}

// upstreamVersion turns a Debian version such as 1:1.6.20~ds1-1 into 1.6.20.
func upstreamVersion(debian string) string {
	if _, rest, ok := strings.Cut(debian, ":"); ok {
		debian = rest
	}
	if i := strings.IndexAny(debian, "~+-"); i >= 0 {
		debian = debian[:i]
	}
	return strings.TrimSpace(debian)
}
