package survey

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

var documentStart = regexp.MustCompile(`(?m)^---\s*$`)

// kubeadmSettings reads kubeadm's documents of that file as one.
func kubeadmSettings(file []byte) settings.Map {
	all := settings.Map{}
	for _, document := range documentStart.Split(string(file), -1) {
		if m := settings.FromYAML([]byte(document)); strings.HasPrefix(m["apiVersion"], "kubeadm.k8s.io/") {
			all.Add("", m)
		}
	}
	return all
}

// RanControlPlane reports whether the host has a control plane's manifests, or the file that they came from.
func (h *Host) RanControlPlane() bool {
	return h.APIServer != nil || len(h.Keys.Cluster.Key) > 0 && (h.ControllerManager != nil || h.Scheduler != nil || len(h.kubeadm) > 0)
}

// planeVersion is that of the host's API server. Without its manifest, it is the newest that the other files name.
func (h *Host) planeVersion() release.Version {
	if v := imageVersion(h.APIServer); !v.IsZero() || !h.RanControlPlane() {
		return v
	}
	configured, _ := release.ParseVersion(h.kubeadm["kubernetesVersion"]) // unknown stays zero
	return release.Newer(configured, release.Newer(imageVersion(h.ControllerManager), imageVersion(h.Scheduler)))
}

// planes are the control planes whose files tell the cluster's settings.
type planes []*Host

// first returns the first value that any source finds on any host. Earlier sources are asked on all hosts before later ones.
func (p planes) first(sources ...func(*Host) string) string {
	for _, source := range sources {
		if i := slices.IndexFunc(p, func(h *Host) bool { return source(h) != "" }); i >= 0 {
			return source(p[i])
		}
	}
	return ""
}

func serverFlag(name string) func(*Host) string {
	return func(h *Host) string { return flag(h.APIServer, name) }
}

func managerFlag(name string) func(*Host) string {
	return func(h *Host) string { return flag(h.ControllerManager, name) }
}

func configured(names ...string) func(*Host) string {
	return func(h *Host) string { return h.kubeadm.Ending(names...) }
}

// managerArg finds a controller manager's flag in each of kubeadm's three forms.
func managerArg(name string) func(*Host) string {
	return configured("controllerManager.extraArgs["+name+"].value", "controllerManager.extraArgs."+name, "controllerManagerExtraArgs."+name)
}

// settings reads what cannot change from files, which are there with the API down too. What none of them tells stays unknown.
func (p planes) settings() *spec.Live {
	live := &spec.Live{
		Name:      p.first(managerFlag("cluster-name"), configured("clusterName")),
		DNSDomain: p.first(func(h *Host) string { return settings.FromYAML(h.kubeletConfig)["clusterDomain"] }, configured("networking.dnsDomain")),
	}
	live.APIPort, _ = strconv.Atoi(cmp.Or(p.first(serverFlag("secure-port"), configured(".bindPort"), func(h *Host) string {
		_, port, _ := net.SplitHostPort(h.Origin.server)
		return port
	}), "6443"))
	const services, maskSize = "service-cluster-ip-range", "node-cidr-mask-size"
	live.Services, _ = netip.ParsePrefix(p.first(serverFlag(services), managerFlag(services), configured("networking.serviceSubnet")))
	live.Pods, _ = netip.ParsePrefix(p.first(managerFlag("cluster-cidr"), configured("networking.podSubnet")))
	live.NodePrefix, _ = strconv.Atoi(p.first(managerFlag(maskSize), managerFlag(maskSize+"-ipv4"), managerArg(maskSize), managerArg(maskSize+"-ipv4")))
	live.Network.NoNodeRanges = p.first(managerFlag("allocate-node-cidrs"), managerArg("allocate-node-cidrs")) == "false"
	return live
}
