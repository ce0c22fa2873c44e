package calico

import (
	"context"
	"encoding/json"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Running holds what the survey has read of a running Calico.
type Running struct {
	Version          release.Version
	Backend, Network string
	VNI, Port        int
	OnEtcd           bool
	// HostLocal is "true" or "false", or empty if it is unknown.
	HostLocal string
	Pools     []Pool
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
		c.Network, c.HostLocal = match[1], strconv.FormatBool(strings.Contains(data["cni_network_config"], `"host-local"`))
	}
	if err != nil {
		return err
	}
	pools, err := o.API.CoreV1().RESTClient().Get().AbsPath("/apis/crd.projectcalico.org/v1/ippools").SetHeader("Accept", "application/json").DoRaw(ctx)
	c.Pools = parsePools(pools)
	return kube.IgnoreNotFound(err)
}

// observe makes the running settings the variables' defaults.
func (c *Running) observe(r *spec.Reader) {
	r.Observe(calicoBackend, c.Backend)
	r.Observe(calicoNetwork, c.Network)
	r.Observe(calicoVNI, strconv.Itoa(c.VNI))
	r.Observe(calicoPort, strconv.Itoa(c.Port))
	r.Observe(hostLocal, c.HostLocal)
}

// parsePools returns the pools of an IPPoolList in JSON.
func parsePools(list []byte) (pools []Pool) {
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
		if s := item.Spec; s.CIDR.IsValid() {
			pools = append(pools, Pool{Name: item.Metadata.Name, Range: s.CIDR, BlockSize: s.BlockSize, IPIP: s.IPIPMode, VXLAN: s.VXLANMode})
		}
	}
	return pools
}
