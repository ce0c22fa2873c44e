// Package rotation makes the new keys of a rotation, and has the nodes that move pods and stored objects to them.
package rotation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
)

// Request says what is to be replaced.
type Request struct {
	// Kind is one of survey's.
	Kind string
	// CAs names those to replace. Without any, all are.
	CAs []string
	// KeepPods restarts no pod of the operator's.
	KeepPods bool
}

// Plan is a Request and its record, at one stage.
type Plan struct {
	// Builder is the graph of the present stage, without any node.
	*graph.Builder
	Request Request
	Record  survey.Rotation
}

// caNames are the words for the three CAs, in the order of pki.Keys.Parts.
var caNames = []string{"cluster", "front-proxy", "etcd"}

// gateEtcdClients keeps etcd's CA while something that spray does not manage logs in with it.
var gateEtcdClients = graph.NewGate("etcd-clients")

// Check refuses a CA that does not exist.
func (q Request) Check() error {
	for _, name := range q.CAs {
		if !slices.Contains(caNames, name) {
			return fmt.Errorf("there is no CA %q; choose from %s", name, strings.Join(caNames, ", "))
		}
	}
	return nil
}

// replaces reports whether the request is for that one of pki.Keys.Parts.
func (q Request) replaces(part int) bool {
	if part >= len(caNames) {
		return q.Kind == survey.RotateServiceAccount
	}
	return q.Kind == survey.RotateCA && (len(q.CAs) == 0 || slices.Contains(q.CAs, caNames[part]))
}

// Continues reports whether the request is for the rotation that is under way.
func (p *Plan) Continues(earlier *survey.Rotation) bool {
	for i, part := range earlier.New.Parts() {
		if len(p.Request.CAs) > 0 && p.Request.replaces(i) != (len(part.Cert) > 0) {
			return false
		}
	}
	return earlier.Kind == p.Request.Kind
}

// Generate drafts the record of a new rotation.
func (p *Plan) Generate(ctx context.Context) (err error) {
	c := p.Cluster
	p.Record = survey.Rotation{ID: time.Now().UTC().Format("20060102T150405Z"), Kind: p.Request.Kind}
	if p.Request.Kind == survey.RotateEncryption {
		p.Record.Encryption, err = controlplane.NextEncryption(ctx, p.Builder, "key-"+p.Record.ID)
		return err
	}
	fresh, err := pki.GenerateWith(c.KeyAlgorithm, c.CAValidity, "-"+p.Record.ID)
	for i, part := range fresh.Parts() {
		if p.Request.replaces(i) {
			*p.Record.Old.Parts()[i], *p.Record.New.Parts()[i] = *p.Survey.Keys.Parts()[i], *part
		}
	}
	return err
}

// Describe returns the lines that tell the operator what the rotation does, and what it cannot move.
func (p *Plan) Describe(ctx context.Context) (lines []string, _ error) {
	const stages = "It takes a backup, and then restarts what uses them in three rolls: to accept the new, to use it, and to drop the old."
	switch p.Request.Kind {
	case survey.RotateEncryption:
		return []string{"This replaces the keys that encrypt objects at rest, and has the API store each object again.", stages}, nil
	case survey.RotateServiceAccount:
		return []string{"This replaces the keys that sign and check the tokens of service accounts.", stages,
			"Every token that is kept outside the cluster's pods, as by a CI system, then has to be replaced."}, nil
	}
	var names []string
	for i, name := range caNames {
		if len(p.Record.New.Parts()[i].Cert) > 0 {
			names = append(names, name)
		}
	}
	lines = []string{"This replaces these CAs, and each certificate of spray's from them: " + strings.Join(names, ", ") + ".", stages}
	if p.Record.ReplacesClusterCA() {
		lines = append(lines, "Every kubeconfig that is kept elsewhere then has to be replaced.")
	}
	others, err := p.otherCertificates(ctx)
	if len(others) > 0 {
		lines = append(lines, "These certificates are not spray's, and will be refused: "+prose.Some(others, 8)+".")
	}
	return lines, err
}

// otherCertificates names the hosts' certificates from an old CA that no role issues again. It fails for one with which a network plugin uses etcd.
func (p *Plan) otherCertificates(ctx context.Context) (files []string, _ error) {
	const calico = "/etc/calico/certs/cert.crt"
	hosts := p.Survey.Reachable(nil)
	named := make([][]string, len(hosts))
	errs := parallel.Map(p.Forks, hosts, func(h *survey.Host) error {
		held, err := h.Certificates(ctx)
		if err != nil {
			return err
		}
		copied, err := h.Target.Read(ctx, calico)
		leaf, _ := pki.Leaf(copied[calico].Content) // most hosts have none
		own := &named[slices.Index(hosts, h)]
		for _, c := range append(held, survey.Held{File: calico, Use: survey.UseOther, Leaf: leaf}) {
			if c.Use != survey.UseOther || c.Leaf == nil || !slices.ContainsFunc(p.Record.Old.Parts(), func(ca *pki.Pair) bool { return ca.Signed(c.Leaf) }) {
				continue
			}
			if (!h.IsCore() || c.File == calico) && p.Record.Old.Etcd.Signed(c.Leaf) && !p.Skips(gateEtcdClients) {
				return fmt.Errorf("%s has %s, with which something logs in to etcd; spray cannot give that a new certificate (to go on regardless: --skip-gate %s)",
					h.Name, c.File, gateEtcdClients)
			}
			*own = append(*own, c.File+" on "+h.Name)
		}
		return err
	})
	return slices.Concat(named...), cmp.Or(errs...)
}

// RewriteObjects adds the node that stores every object again, and checks in etcd's own data that none needs an old key.
func (p *Plan) RewriteObjects(g *graph.Builder) {
	verify := engine.Change{Summary: "check that no object needs the old key", Kind: engine.Wait, Apply: func(ctx context.Context, _ engine.Target) error {
		member := p.Etcd.State(ctx).Freshest()
		if member == nil {
			return errors.New("no etcd member answers")
		}
		snapshot, err := backup.Receive(os.TempDir(), func(w io.Writer) error { return p.Etcd.Snapshot(ctx, member, w) })
		if err != nil {
			return err
		}
		defer snapshot.Close()
		if old := snapshot.Undecryptable(p.Record.Encryption[survey.StageRetire]); len(old) > 0 {
			return fmt.Errorf("etcd still has objects under %s, perhaps of a resource that the API does not serve now; the old key stays until they are stored again or deleted",
				strings.Join(old, ", "))
		}
		return nil
	}}
	g.AddOnce("rotate/objects", controlplane.RewriteAll(g), graph.Always(verify))
}
