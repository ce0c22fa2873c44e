package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
)

// caNames are the words for the three CAs, in the order of pki.Keys.Parts.
var caNames = []string{"cluster", "front-proxy", "etcd"}

// gateEtcdClients keeps etcd's CA while something that spray does not manage logs in with it.
var gateEtcdClients = graph.NewGate("etcd-clients")

func (q Request) check() error {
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

// open surveys the hosts that have the keys or depend on them. All must answer, since one that missed a stage would be locked out.
func (v *rotation) open(ctx context.Context) error {
	if err := v.RefuseTags("rotate"); err != nil {
		return err
	}
	if v.Limit != nil {
		return spec.Usage(errors.New("rotate does not take --limit: all hosts must change together"))
	}
	if err := v.OpenAll(ctx, v.Machines(func(m spec.Machine) bool { return m.IsCore() || v.Kind != survey.RotateEncryption })); err != nil {
		return err
	}
	if v.ReportUnreachable(); v.Recap.Err() != nil {
		return errors.New("keys are rotated only while every host answers")
	}
	if err := v.RequireClusterAndCore(); err != nil {
		return err
	}
	v.WaitForStartingServices(ctx, false)
	if err := v.RequireAPI(); err != nil {
		return err
	}
	if strays := v.Strays(); len(strays) > 0 {
		return fmt.Errorf("keys are rotated only while the inventory has every host: %s", strays[0])
	}
	return v.newGraph()
}

// begin takes up the rotation that is under way, or else makes the new keys, and asks.
func (v *rotation) begin(ctx context.Context) error {
	earlier := v.Survey.Rotation
	if earlier == nil {
		if err := v.requireConverged(ctx); err != nil {
			return err
		}
		if err := v.generate(ctx); err != nil {
			return err
		}
	} else if v.record = *earlier; !v.continues(earlier) {
		return fmt.Errorf("another rotation is unfinished; run `%s` first", earlier.Command())
	}
	what, err := v.describe(ctx)
	if err != nil {
		return err
	}
	if earlier != nil {
		what = append(what, fmt.Sprintf("This carries on at stage %d of the rotation %s.", earlier.Stage+1, earlier.ID))
	}
	asked := *v.Agreed
	if err := v.Confirm(false, what...); err != nil || asked {
		return err
	}
	return v.offerRoll(ctx)
}

// continues reports whether the request is for the rotation that is under way.
func (v *rotation) continues(earlier *survey.Rotation) bool {
	for i, part := range earlier.New.Parts() {
		if len(v.CAs) > 0 && v.replaces(i) != (len(part.Cert) > 0) {
			return false
		}
	}
	return earlier.Kind == v.Kind
}

// requireConverged refuses to begin while the stages would also apply other changes of the inventory.
func (v *rotation) requireConverged(ctx context.Context) error {
	nodes, o, err := v.keyedNodes()
	if err != nil {
		return err
	}
	changes, err := v.Preview(ctx, nodes, o)
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(e engine.Event) bool { return e.Step == string(graph.KubeconfigCopied) })
	if len(changes) > 0 || len(v.Inherited(v.g.Cluster)) > 0 {
		return errors.New("the cluster is not as the inventory has it, and a rotation changes only keys; run `spray cluster` first")
	}
	return nil
}

// generate drafts the record of a new rotation.
func (v *rotation) generate(ctx context.Context) (err error) {
	c := v.g.Cluster
	v.record = survey.Rotation{ID: time.Now().UTC().Format("20060102T150405Z"), Kind: v.Kind}
	if v.Kind == survey.RotateEncryption {
		v.record.Encryption, err = controlplane.NextEncryption(ctx, v.g, "key-"+v.record.ID)
		return err
	}
	fresh, err := pki.GenerateWith(c.KeyAlgorithm, c.CAValidity, "-"+v.record.ID)
	for i, part := range fresh.Parts() {
		if v.replaces(i) {
			*v.record.Old.Parts()[i], *v.record.New.Parts()[i] = *v.Survey.Keys.Parts()[i], *part
		}
	}
	return err
}

// describe returns the lines that tell the operator what the rotation does, and what it cannot move.
func (v *rotation) describe(ctx context.Context) (lines []string, _ error) {
	const stages = "It takes a backup, and then restarts what uses them in three rolls: to accept the new, to use it, and to drop the old."
	switch v.Kind {
	case survey.RotateEncryption:
		return []string{"This replaces the keys that encrypt objects at rest, and has the API store each object again.", stages}, nil
	case survey.RotateServiceAccount:
		return []string{"This replaces the keys that sign and check the tokens of service accounts.", stages,
			"Every token that is kept outside the cluster's pods, as by a CI system, then has to be replaced."}, nil
	}
	var names []string
	for i, name := range caNames {
		if len(v.record.New.Parts()[i].Cert) > 0 {
			names = append(names, name)
		}
	}
	lines = []string{"This replaces these CAs, and each certificate of spray's from them: " + strings.Join(names, ", ") + ".", stages}
	if v.record.ReplacesClusterCA() {
		lines = append(lines, "Every kubeconfig that is kept elsewhere then has to be replaced.")
	}
	others, err := v.otherCertificates(ctx)
	if len(others) > 0 {
		lines = append(lines, "These certificates are not spray's, and will be refused: "+prose.Some(others, 8)+".")
	}
	return lines, err
}

// otherCertificates names the hosts' certificates from an old CA that no role issues again. It fails for one with which a network plugin uses etcd.
func (v *rotation) otherCertificates(ctx context.Context) (files []string, _ error) {
	const calico = "/etc/calico/certs/cert.crt"
	hosts := v.Survey.Reachable(nil)
	named := make([][]string, len(hosts))
	errs := parallel.Map(v.Forks, hosts, func(h *survey.Host) error {
		held, err := h.Certificates(ctx)
		if err != nil {
			return err
		}
		copied, err := h.Target.Read(ctx, calico)
		leaf, _ := pki.Leaf(copied[calico].Content) // most hosts have none
		own := &named[slices.Index(hosts, h)]
		for _, c := range append(held, survey.Held{File: calico, Use: survey.UseOther, Leaf: leaf}) {
			if c.Use != survey.UseOther || c.Leaf == nil || !slices.ContainsFunc(v.record.Old.Parts(), func(ca *pki.Pair) bool { return ca.Signed(c.Leaf) }) {
				continue
			}
			if (!h.IsCore() || c.File == calico) && v.record.Old.Etcd.Signed(c.Leaf) && !v.Skips(gateEtcdClients) {
				return fmt.Errorf("%s has %s, with which something logs in to etcd; spray cannot give that a new certificate (to go on regardless: --skip-gate %s)",
					h.Name, c.File, gateEtcdClients)
			}
			*own = append(*own, c.File+" on "+h.Name)
		}
		return err
	})
	return slices.Concat(named...), cmp.Or(errs...)
}
