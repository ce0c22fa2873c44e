package spec

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
)

const never = "Never"

// Calico holds that plugin's settings.
type Calico struct {
	Backend        string // vxlan, bird, none
	Pool           CalicoPool
	NAT, WireGuard bool
	VNI, Port      int
	MTU            int    // 0 leaves it to Calico
	Detection      string // empty: the node's own address
	Network        string
	AS             int
	Env            map[string]string // of calico-node; it beats all else

	NodeImage, CNIImage, ControllersImage string
}

// CalicoPool is where pods get their addresses.
type CalicoPool struct {
	Name        string
	Range       netip.Prefix
	BlockSize   int
	IPIP, VXLAN string // Always, CrossSubnet, Never
}

func (r *reader) calico(n *Network, c *Cluster) {
	live := r.liveNetwork().Calico
	n.Version = r.pluginVersion("Calico", release.Calico, calicoVersion, live.Version, c.Release.Kubernetes)
	n.Files = []addon.File{{
		Name: "calico", Version: n.Version.Bare(), URL: r.hideLogin(calicoURL.or(r, release.CalicoManifest(rawGitHubURL.get(r), n.Version))),
		Checksum: calicoChecksum.get(r), ChecksumVar: calicoChecksum.name,
	}}
	if n.Files[0].Checksum != "" && !r.isSet(calicoVersion.declaration) {
		r.refuse("holds for one version, and the version follows that of Kubernetes", "set calico_version too", calicoChecksum.declaration)
	}
	if live.OnEtcd {
		r.refuse("the running Calico keeps its data in etcd, and spray's would start with none of it",
			"take calico out of addons_adopt, or migrate it to the Kubernetes datastore first", networkPlugin.declaration)
	}

	pool := CalicoPool{Name: kept(r, calicoPool, ""), Range: kept(r, calicoRange, n.Pods), BlockSize: kept(r, calicoBlock, 0), IPIP: kept(r, calicoIPIP, "")}
	pool.VXLAN = kept(r, calicoVXLAN, choose(pool.IPIP == never, "Always", never))
	quay, tag := quayRepo.get(r)+"/calico/", n.Version.String()
	n.Calico = Calico{
		Backend: kept(r, calicoBackend, choose(pool.VXLAN == never, "bird", "vxlan")), Pool: pool,
		NAT: calicoNAT.get(r), WireGuard: calicoWireGuard.get(r), VNI: kept(r, calicoVNI, 0), Port: kept(r, calicoPort, 0),
		MTU: calicoMTU.get(r), Detection: calicoDetection.get(r), Network: kept(r, calicoNetwork, ""), AS: calicoAS.get(r), Env: bound(r, calicoEnv),
		NodeImage: calicoNodeImage.get(r, quay+"node", tag), CNIImage: calicoCNIImage.get(r, quay+"cni", tag),
		ControllersImage: calicoPolicyImage.get(r, quay+"kube-controllers", tag),
	}
	n.Calico.Env["FELIX_KUBENODEPORTRANGES"] = strings.Replace(n.NodePorts, "-", ":", 1)
	maps.Copy(n.Calico.Env, calicoExtraEnv.get(r))
	if len(live.Pools) == 0 { // a running one has passed, and a change to it has been refused
		r.checkCalico(n, len(c.Nodes()))
	}
}

func (r *reader) checkCalico(n *Network, nodes int) {
	pool := n.Calico.Pool
	switch {
	case pool.IPIP != never && pool.VXLAN != never:
		r.refuse("Calico cannot use both IPIP and VXLAN", "set calico_ipip_mode or calico_vxlan_mode to Never", calicoIPIP.declaration, calicoVXLAN.declaration)
	case n.Calico.Backend == "vxlan" && pool.VXLAN == never:
		r.refuse("is vxlan while VXLAN is off, so nothing would carry routes between nodes", "set bird", calicoBackend.declaration)
	}
	if r.static && !r.isSet(podRange.declaration) { // a running cluster may still supply the range
		return
	}
	if !n.Pods.Contains(pool.Range.Addr()) || pool.Range.Bits() < n.Pods.Bits() {
		r.refuse(fmt.Sprintf("%s is not within the pod range %s", pool.Range, n.Pods), "remove it, or change one of them", calicoRange.declaration, podRange.declaration)
	}
	if spare := pool.BlockSize - pool.Range.Bits(); spare < 0 || nodes > 1<<spare {
		r.refuse(fmt.Sprintf("the pool %s has no block of /%d for each of %d nodes", pool.Range, pool.BlockSize, nodes),
			"widen it, or give smaller blocks", calicoBlock.declaration, calicoRange.declaration, podRange.declaration)
	}
}
