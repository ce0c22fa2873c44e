package kubeadm

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"

	"github.com/spray/spray/internal/release"
)

var (
	tokenPattern = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	namePattern  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
)

// validate finds what kubeadm would drop in silence, guess from the host, or refuse only there.
func (c Config) validate(r release.Release, s shape) error {
	var problems []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	checkNames := func(what string, names []string) {
		for _, name := range names {
			check(namePattern.MatchString(name), "%s %q is not a bare name: write it without leading dashes or a value", what, name)
		}
	}

	check(c.NodeName != "", "the node name is missing")
	_, err := netip.ParseAddr(c.AdvertiseAddress)
	check(err == nil, "the advertise address %q is not an IP address", c.AdvertiseAddress)
	check(c.Port >= 0 && c.Port <= 65535, "port %d is not between 1 and 65535", c.Port)
	check(c.PatchesDir == "" || s.patches, "kubeadm %s takes no patches in its configuration: remove them, or use 1.22 or later", r.Kubernetes.Line())
	// The token is a secret, so the message leaves it out.
	check(c.Token == nil || tokenPattern.MatchString(c.Token.Value), "the bootstrap token is not of the form [a-z0-9]{6}.[a-z0-9]{16}")
	check(c.Token == nil || c.Token.TTL >= 0, "the bootstrap token's lifetime is negative")
	check(c.CertValidity >= 0 && c.CAValidity >= 0, "a certificate validity is negative")
	checkNames("kubeadm feature gate", slices.Sorted(maps.Keys(c.KubeadmFeatureGates)))

	check((c.ExternalEtcd == nil) != (c.LocalEtcd == nil), "etcd must be either external or local")
	check(c.ExternalEtcd == nil || len(c.ExternalEtcd.Endpoints) > 0, "external etcd has no endpoints")

	for _, named := range []struct {
		name string
		Component
	}{{"kube-apiserver", c.APIServer}, {"kube-controller-manager", c.ControllerManager}, {"kube-scheduler", c.Scheduler}} {
		checkNames(named.name+" flag", slices.Sorted(maps.Keys(named.Args)))
		seen := map[string]bool{}
		for _, v := range named.Volumes {
			check(v.Name != "" && path.IsAbs(v.HostPath) && path.IsAbs(v.MountPath), "%s volume %q needs a name, an absolute host path and an absolute mount path", named.name, v.Name)
			check(!seen[v.Name], "%s has two volumes named %q: rename one", named.name, v.Name)
			seen[v.Name] = true
		}
	}
	return errors.Join(problems...)
}
