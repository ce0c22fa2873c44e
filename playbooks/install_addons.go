package playbooks

import (
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/preinstall"
)

const (
	addonsFetch     = "addons/fetch"
	addonsRemove    = "addons/remove"
	addonsInstalled = "addons/installed"
	helmProgram     = "download/helm"
	vipAccess       = "kube-vip/access"
	vipService      = "kube-vip/service"

	addonTags = "apps addons"
)

// addons adds the cluster's own objects. In an upgrade kube-proxy comes last, so its version shows that all have been applied.
func (b *builder) addons(needs ...engine.Need) {
	needs, in := slices.Clip(needs), b.installer()
	var proxy []engine.Step
	rollouts := b.networking(needs...)
	if b.c.KubeProxy.Enabled {
		proxy, rollouts = kubeproxy.Install(b.c, b.api), append(rollouts, kubeproxy.RolledOut(b.c, b.api))
	}
	afterNetwork := slices.Concat(needs, []engine.Need{engine.AfterSettled(networkObjects), engine.AfterSettled(dnsObjects)})
	if slices.ContainsFunc(b.nodes, func(n engine.Node) bool { return n.Name == upgradeSnapshot }) {
		b.fetchAddons(in)
		b.listedAddons(in, afterNetwork)
		afterNetwork = append(afterNetwork, engine.AfterSettled(addonsInstalled))
	} else {
		// What goes, goes first: its successor may need its names.
		b.add(addonsRemove, "", addonTags, do(in.Remove()), needs...)
		b.listedAddons(in, append(needs, engine.AfterSettled(addonsRemove), engine.AfterSettled(kubeProxyObjects)), engine.AfterSettled(nodeReady))
		b.planeAddons(in, needs)
	}
	b.add(kubeProxyObjects, "", "kube-proxy", proxy, afterNetwork...)
	b.add(addonsRollout, "", "apps", rollouts, engine.AfterAll(networkObjects), engine.AfterAll(dnsObjects), engine.AfterAll(kubeProxyObjects))
}

// allAddons needs nothing but the spec.
func (b *builder) allAddons() []addon.Addon {
	return slices.Concat(network.Addons(b.c), b.c.Addons.List)
}

func (b *builder) installer() *addons.Installer {
	if b.addonInstaller == nil {
		b.addonInstaller = &addons.Installer{Cluster: b.c, API: b.api, Authority: b.survey.Keys.Cluster, Wanted: b.allAddons(), Fetcher: b.addonFetcher()}
	}
	return b.addonInstaller
}

// fetchAddons stops an upgrade, before it stops anything, if an add-on's next version cannot be had.
func (b *builder) fetchAddons(in *addons.Installer) {
	var fetch []engine.Step
	for _, a := range b.allAddons() {
		fetch = append(fetch, in.Fetch(a))
	}
	b.add(addonsFetch, "", "", fetch)
	b.amend(upgradeSnapshot, func(n *engine.Node) { n.Needs = append(n.Needs, engine.AfterAll(addonsFetch)) })
}

// listedAddons installs those that spray knows all at once, and then the operator's one by one. All but the early ones also wait for nodes.
func (b *builder) listedAddons(in *addons.Installer, needs []engine.Need, nodes ...engine.Need) {
	var earlier []engine.Need
	for i, a := range b.c.Addons.List {
		own := slices.Clone(needs)
		if !a.Early {
			own = append(own, nodes...)
		}
		if i >= b.c.Addons.Own {
			own = append(own, earlier...)
		}
		if i > b.c.Addons.Own {
			own = append(own, engine.AfterAll("addon/"+b.c.Addons.List[i-1].Name))
		}
		tags := strings.Join([]string{addonTags, a.Name, strings.ReplaceAll(a.Name, "-", "_")}, " ")
		b.add("addon/"+a.Name, "", tags, slices.Concat(in.Apply(a), in.Settle(a)), own...)
		earlier = append(earlier, engine.AfterSettled("addon/"+a.Name))
	}
	b.add(addonsInstalled, "", addonTags, nil, earlier...)
}

// planeAddons adds what each control plane has on itself: helm and kube-vip.
func (b *builder) planeAddons(in *addons.Installer, apiUp []engine.Need) {
	vip := b.c.Addons.VIP
	vipNeeds := []engine.Need{engine.After(planeAPIServer)}
	if vip.Image != "" {
		b.add(vipAccess, "", "kube-vip", in.Apply(vip.Access), apiUp...)
		vipNeeds = append(vipNeeds, engine.AfterAll(vipAccess))
	}
	for _, h := range surveyed(b.c.ControlPlanes()) {
		b.add(helmProgram, h.Name, addonTags+" helm download", b.helm(h), engine.After(preinstall.Fetcher))
		b.add(vipService, h.Name, "kube-vip", do(in.VIP(h)), vipNeeds...).Roll = b.managerRoll()
	}
	for i := range b.nodes {
		switch n := &b.nodes[i]; {
		case n.Name == nodeJoined && hostIn(b.c, n.Host).ControlPlane:
			n.Needs = append(n.Needs, engine.After(helmProgram), engine.After(vipService))
		// Two at once would share one download's files.
		case b.c.Addons.Helm.Enabled && n.Host == "" && (n.Name == networkObjects || n.Name == addonsRemove):
			n.Needs = slices.Concat(n.Needs, []engine.Need{engine.AfterSettled(helmProgram)})
		}
	}
}

func (b *builder) helm(h *spec.Host) []engine.Step {
	if !b.c.Addons.Helm.Enabled {
		return nil
	}
	return addons.InstallHelm(b.c, h)
}
