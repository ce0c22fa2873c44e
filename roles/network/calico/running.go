package calico

import (
	"cmp"
	"context"
	"encoding/json"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Running is a running Calico.
type Running struct {
	Version          release.Version
	Backend, Network string
	VNI, Port        int
	OnEtcd           bool
	Pools            []Pool
}

// networkName finds the name in a CNI configuration that is no JSON until its placeholders are filled.
var networkName = regexp.MustCompile(`"name":\s*"([^"]+)"`)

func readRunning(ctx context.Context, o survey.PluginObjects, live *spec.LiveNetwork) error {
	if o.Name != calicoNode {
		return nil
	}
	data, err := o.ConfigMap(ctx, calicoConfig)
	c := spec.SetPart(live, Running{Version: o.Version(), Backend: data["calico_backend"], OnEtcd: data["etcd_endpoints"] != ""})
	c.VNI, _ = strconv.Atoi(o.Env("FELIX_VXLANVNI"))
	c.Port, _ = strconv.Atoi(o.Env("FELIX_VXLANPORT"))
	if match := networkName.FindStringSubmatch(data["cni_network_config"]); match != nil {
		c.Network = match[1]
	}
	if err != nil {
		return err
	}
	pools, err := o.API.CoreV1().RESTClient().Get().AbsPath("/apis/crd.projectcalico.org/v1/ippools").SetHeader("Accept", "application/json").DoRaw(ctx)
	c.Pools = calicoPools(pools)
	return kube.IgnoreNotFound(err)
}

// observe has the running settings stand in for the declared defaults.
func (c *Running) observe(r *spec.Reader) {
	r.Observe(calicoBackend, c.Backend)
	r.Observe(calicoNetwork, c.Network)
	r.Observe(calicoVNI, strconv.Itoa(c.VNI))
	r.Observe(calicoPort, strconv.Itoa(c.Port))
	if len(c.Pools) > 0 { // further pools are the operator's
		name := calicoPool.Get(r)
		pool := c.Pools[max(0, slices.IndexFunc(c.Pools, func(p Pool) bool { return p.Name == name }))]
		r.Observe(calicoPool, pool.Name)
		r.Observe(calicoRange, pool.Range.String())
		r.Observe(calicoBlock, strconv.Itoa(pool.BlockSize))
		r.Observe(calicoIPIP, cmp.Or(pool.IPIP, never))
		r.Observe(calicoVXLAN, cmp.Or(pool.VXLAN, never))
	}
}

func calicoPools(list []byte) (pools []Pool) {
	var found struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     struct {
				CIDR                netip.Prefix
				BlockSize           int
				IPIPMode, VXLANMode string
			}
		}
	}
	_ = json.Unmarshal(list, &found) // an error's body lists none
	for _, item := range found.Items {
		if s := item.Spec; s.CIDR.Addr().Is4() {
			pools = append(pools, Pool{Name: item.Metadata.Name, Range: s.CIDR, BlockSize: s.BlockSize, IPIP: s.IPIPMode, VXLAN: s.VXLANMode})
		}
	}
	return pools
}
