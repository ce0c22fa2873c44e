package calico

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/spray/spray/internal/cidrs"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

const never = "Never"

var (
	encapsulation = vars.OneOf("Always", "CrossSubnet", never)

	poolName = vars.Declare(spec.PluginVars, vars.DNSName, "calico_pool_name", "default-pool",
		"The name of Calico's IP pool. That of its IPv6 pool is the same, with `-ipv6`. "+network.FixedHelp)

	ipv4Pool = poolVars{
		vars.Declare(spec.PluginVars, vars.IPv4Range, "calico_pool_cidr", "",
			"The range of Calico's IP pool. The default is `kube_pods_subnet`, which it must lie within. "+network.FixedHelp),
		vars.Declare(spec.PluginVars, vars.Between("a prefix length from 20 to 32", 20, 32), "calico_pool_blocksize", "26",
			"The prefix length of the blocks that nodes get from Calico's IP pool. "+network.FixedHelp),
		vars.Declare(spec.PluginVars, encapsulation, "calico_ipip_mode ipip_mode", never, "When Calico's pool uses IPIP. "+network.FixedHelp),
		vars.Declare(spec.PluginVars, encapsulation, "calico_vxlan_mode", "",
			"When Calico's pool uses VXLAN. The default is `Always`, or `Never` where IPIP is on. "+network.FixedHelp),
	}
	ipv6Pool = poolVars{
		vars.Declare(spec.PluginVars, vars.IPv6Range, "calico_pool_cidr_ipv6", "",
			"The range of Calico's IPv6 pool. The default is `kube_pods_subnet_ipv6`, which it must lie within. "+network.FixedHelp),
		vars.Declare(spec.PluginVars, vars.Between("a prefix length from 116 to 128", 116, 128), "calico_pool_blocksize_ipv6", "122",
			"The prefix length of the blocks that nodes get from Calico's IPv6 pool. "+network.FixedHelp),
		vars.Declare(spec.PluginVars, vars.Matching("Never, since IPIP carries only IPv4", never), "calico_ipip_mode_ipv6", never, "When Calico's IPv6 pool uses IPIP, which is never."),
		vars.Declare(spec.PluginVars, encapsulation, "calico_vxlan_mode_ipv6", "",
			"When Calico's IPv6 pool uses VXLAN. The default is `Always`, or `Never` where the IPv4 pool has no VXLAN. "+network.FixedHelp),
	}

	strictAffinity = vars.Declare(spec.PluginVars, vars.Boolean, "calico_ipam_strictaffinity", "false", "Forbid a node to borrow addresses from another's blocks of Calico's pool.")
	autoBlocks     = vars.Declare(spec.PluginVars, vars.Boolean, "calico_ipam_autoallocateblocks", "true", "Have Calico give a node another block when it needs one.")
	mostBlocks     = vars.Declare(spec.PluginVars, vars.Count, "calico_ipam_maxblocksperhost", "0", "The most blocks of Calico's pool that a node may have; 0 leaves it to Calico.")
)

// Pool is where pods get their addresses.
type Pool struct {
	Name        string
	Range       netip.Prefix
	BlockSize   int
	IPIP, VXLAN string // Always, CrossSubnet, Never
}

// poolVars are the variables of the pool of one IP family.
type poolVars struct {
	cidr        *vars.Variable[netip.Prefix]
	block       *vars.Variable[int]
	ipip, vxlan *vars.Variable[string]
}

// pools returns the pool of each family that the cluster has.
func (s Settings) pools() []Pool {
	return slices.DeleteFunc([]Pool{s.Pool, s.Pool6}, func(p Pool) bool { return !p.Range.IsValid() })
}

// readPools returns the IPv4 and the IPv6 pool. That of a family which the cluster lacks is zero.
func readPools(r *spec.Reader, c *spec.Cluster, running []Pool) (ipv4, ipv6 Pool) {
	n := c.Network
	if n.IPv4().Used() {
		ipv4 = ipv4Pool.read(r, c, n.IPv4(), poolName.Get(r), running, true)
		r.Observe(poolName, vars.If(len(running) > 0, ipv4.Name, ""))
		r.RefuseChange(poolName, poolName.Get(r))
	}
	if n.IPv6().Used() {
		ipv6 = ipv6Pool.read(r, c, n.IPv6(), poolName.Get(r)+"-ipv6", running, ipv4.VXLAN != never)
	}
	return ipv4, ipv6
}

// read returns the pool of one family. A running one supplies the defaults, and cannot change; further ones are the operator's.
func (v poolVars) read(r *spec.Reader, c *spec.Cluster, f spec.Ranges, name string, running []Pool, vxlan bool) Pool {
	running = slices.DeleteFunc(slices.Clone(running), func(p Pool) bool { return p.Range.Addr().Is6() != f.Is6() })
	if len(running) > 0 {
		has := running[max(0, slices.IndexFunc(running, func(p Pool) bool { return p.Name == name }))]
		name = has.Name
		r.Observe(v.cidr, has.Range.String())
		r.Observe(v.block, strconv.Itoa(has.BlockSize))
		r.Observe(v.ipip, cmp.Or(has.IPIP, never))
		r.Observe(v.vxlan, cmp.Or(has.VXLAN, never))
	}
	pool := Pool{Name: name, Range: network.Fixed(r, v.cidr, f.Pods), BlockSize: network.Fixed(r, v.block, 0), IPIP: network.Fixed(r, v.ipip, "")}
	pool.VXLAN = network.Fixed(r, v.vxlan, vars.If(pool.IPIP == never && vxlan, "Always", never))
	if len(running) == 0 { // a running one has passed, and a change to it has been refused
		v.check(r, f, pool, len(c.Nodes()))
	}
	return pool
}

// check refuses encapsulations that conflict, and a pool that is outside the pod range or too small.
func (v poolVars) check(r *spec.Reader, f spec.Ranges, pool Pool, nodes int) {
	switch {
	case pool.IPIP != never && pool.VXLAN != never:
		r.Refuse("Calico cannot use both IPIP and VXLAN", "set "+v.ipip.Name+" or "+v.vxlan.Name+" to Never", v.ipip, v.vxlan)
	case calicoBackend.Get(r) == "vxlan" && pool.VXLAN == never:
		r.Refuse("is vxlan while VXLAN is off, so nothing would carry routes between nodes", "set bird", calicoBackend)
	}
	_, pods, _ := f.Vars()
	if r.Static && !r.IsSet(pods) { // a running cluster may still supply the range
		return
	}
	if !cidrs.Holds(f.Pods, pool.Range) {
		r.Refuse(fmt.Sprintf("%s is not within the pod range %s", pool.Range, f.Pods), "change one of them", v.cidr, pods)
	}
	if spare := pool.BlockSize - pool.Range.Bits(); spare < 0 || nodes > 1<<min(spare, 20) {
		r.Refuse(fmt.Sprintf("the pool %s has no block of /%d for each of %d nodes", pool.Range, pool.BlockSize, nodes),
			"widen it, or give smaller blocks", v.block, v.cidr, pods)
	}
}

// IPAM is the spec of the IPAMConfig.
type IPAM struct {
	AutoBlocks bool `json:"autoAllocateBlocks"`
	Strict     bool `json:"strictAffinity"`
	MostBlocks int  `json:"maxBlocksPerHost"`
}

// readIPAM returns nil while the inventory leaves the IPAMConfig to Calico.
func readIPAM(r *spec.Reader) *IPAM {
	ipam := IPAM{autoBlocks.Get(r), strictAffinity.Get(r), mostBlocks.Get(r)}
	if !ipam.Strict && (ipam.MostBlocks > 0 || !ipam.AutoBlocks) {
		r.Refuse("Calico limits a node's blocks only with strict affinity", "set calico_ipam_strictaffinity: true", mostBlocks, autoBlocks)
	}
	return vars.If(r.IsSet(autoBlocks) || r.IsSet(strictAffinity) || r.IsSet(mostBlocks), &ipam, nil)
}
