package playbooks

import (
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/roles/controlplane"
)

const (
	planeEncrypting = "controlplane/encrypting"
	planeEncrypted  = "controlplane/encrypted"
)

func (b *builder) newEncryption() *controlplane.Encryption {
	e := &controlplane.Encryption{Want: b.c.ControlPlane.Encryption, Hide: b.Redactor.Add}
	// An upgrade's graph lacks this node, and a change of membership empties it.
	e.MayTurnOn = func() bool {
		return slices.ContainsFunc(b.nodes, func(n engine.Node) bool { return n.Name == planeEncrypted && len(n.Steps) > 0 })
	}
	for _, m := range b.Source.Machines() {
		if h := b.survey.Host(m.Name); h.Reachable() && (m.ControlPlane || h.APIServer != nil) {
			e.Hosts = append(e.Hosts, h)
		} else if m.ControlPlane {
			e.Absent = append(e.Absent, m.Name)
		}
	}
	for _, s := range b.strays() {
		if s.controlPlane {
			e.Absent = append(e.Absent, s.name)
		}
	}
	return e
}

// encryption adds the second of the two rolls that turn encryption at rest on. The first is
// that of planeAPIServer, after which every API server reads with the key.
func (b *builder) encryption() {
	needs := b.apiUp()
	if b.atRest.Want.On {
		needs = append(needs, engine.AfterAll(planeEncrypting))
		for _, h := range surveyed(b.c.ControlPlanes()) {
			role, own := b.plane(h)
			b.add(planeEncrypting, h.Name, planeTags, role.Encrypting(own), engine.AfterAll(planeAPIServer), engine.After(proxyService)).Roll = b.nodeRoll(h)
		}
	}
	b.add(planeEncrypted, "", planeTags, do(b.clusterPlane().Encrypted()), needs...)
	if b.survey.Founding != nil { // its API servers encrypt from their first start
		return
	}
	// All that uses the API waits for this roll too, whether or not an API server answered the survey.
	for i, n := range b.nodes {
		if n.Name == nodeRegistered || slices.Contains(n.Needs, engine.AfterAny(planeAPIServer)) {
			b.nodes[i].Needs = append(slices.Clone(n.Needs), engine.AfterSettled(planeEncrypting))
		}
	}
}
