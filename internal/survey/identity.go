package survey

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/keyutil"

	"github.com/spray/spray/internal/pki"
)

// cas lists the parts of a cluster's keys.
var cas = []struct {
	name string
	of   func(*pki.Keys) *pki.Pair
}{
	{"cluster CA", func(k *pki.Keys) *pki.Pair { return &k.Cluster }},
	{"front proxy CA", func(k *pki.Keys) *pki.Pair { return &k.FrontProxy }},
	{"etcd CA", func(k *pki.Keys) *pki.Pair { return &k.Etcd }},
	{"service account key", func(k *pki.Keys) *pki.Pair { return &k.ServiceAccount }},
}

// identify gathers the cluster's keys from the hosts. It fails unless they are all one cluster, with one name per machine; the
// keys are then those of the first host that has them.
func (s *Survey) identify() error { return s.IdentifyAmong(func(*Host) bool { return true }) }

// IdentifyAmong is like identify, but where the hosts disagree, the keys are those of a trusted one.
func (s *Survey) IdentifyAmong(trusted func(*Host) bool) error {
	s.Keys, s.Founding = pki.Keys{}, nil
	hosts := s.Reachable(nil)
	// A host that has the role which the inventory gives it is the likelier to be the inventory's.
	rank := func(h *Host) (n int) {
		if !trusted(h) {
			n += 2
		}
		if (!h.ControlPlane || len(h.Keys.Cluster.Key) == 0) && (!h.EtcdMember || len(h.Keys.Etcd.Key) == 0) {
			n++
		}
		return n
	}
	slices.SortStableFunc(hosts, func(a, b *Host) int { return rank(a) - rank(b) })
	for _, h := range hosts {
		if h.Founding != nil {
			s.Founding = h.Founding
		}
	}
	problems := []error{s.unfinishedRecovery()}
	for _, a := range cas {
		problems = append(problems, s.gather(hosts, a.name, a.of))
	}
	s.followRotation(hosts)
	machines := map[string]string{}
	for _, h := range hosts {
		if other, seen := machines[h.Facts.Identity]; seen {
			problems = append(problems, fmt.Errorf("%s and %s are the same machine; give it one name in the inventory", other, h.Name))
		}
		machines[h.Facts.Identity] = h.Name
		problems = append(problems, h.otherEtcd())
		if name := h.KubeletName(); name != "" && name != h.NodeName {
			problems = append(problems, fmt.Errorf("%s is running as the node %s, not %s; correct its name or address in the inventory. "+
				"A node gets a new name only by leaving the cluster under its old one. If %[2]s has left, `spray reset --limit %[1]s` clears the machine",
				h.Name, name, h.NodeName))
		} else if !validPEM(h.Keys.Cluster.Cert) && h.InOtherCluster(s.Keys) {
			problems = append(problems, fmt.Errorf("%s has a kubelet of another cluster; correct its address in the inventory", h.Name))
		}
	}
	return errors.Join(problems...)
}

// otherEtcd fails if the host runs etcd in another way than the inventory names.
func (h *Host) otherEtcd() error {
	const cannot = "%s runs etcd with `etcd_deployment_type: %s`, and that cannot change to %s; set it back"
	switch {
	case h.EtcdPod != nil && !h.Paths.StackedEtcd:
		return fmt.Errorf(cannot, h.Name, "kubeadm", "host")
	case h.EtcdService && h.EtcdPod == nil && h.Paths.StackedEtcd:
		return fmt.Errorf(cannot, h.Name, "host", "kubeadm")
	}
	return nil
}

// gather fills in one part of s.Keys. It fails if the hosts disagree on that part.
func (s *Survey) gather(hosts []*Host, name string, of func(*pki.Keys) *pki.Pair) error {
	var order []string
	holders := map[string][]string{}
	found := of(&s.Keys)
	// A damaged file is no other cluster's. It counts only where no host has a valid one, so that no new key replaces it.
	anyValid := slices.ContainsFunc(hosts, func(h *Host) bool { return validPEM(of(&h.Keys).Cert) })
	take := func(host string, pair pki.Pair) {
		if len(pair.Cert) == 0 || anyValid && !validPEM(pair.Cert) {
			return
		}
		id := Fingerprint(pair.Cert)
		if len(order) > 0 && SameCA(pair, *found) { // in a rotation the hosts' bundles differ
			id = order[0]
		}
		if holders[id] == nil {
			order = append(order, id)
		}
		if n := len(holders[id]); n == 0 || holders[id][n-1] != host {
			holders[id] = append(holders[id], host)
		}
		if id == order[0] && len(found.Key) == 0 {
			*found = pair
		}
	}
	for _, h := range hosts {
		take(h.Name, *of(&h.Keys))
		if h.Founding != nil {
			take(h.Name, *of(&h.Founding.Keys))
		}
	}
	if len(order) < 2 {
		return nil
	}
	var sides []string
	for _, id := range order {
		sides = append(sides, fmt.Sprintf("%s on %s", id, strings.Join(holders[id], ", ")))
	}
	return fmt.Errorf("the hosts belong to different clusters: their %s is %s; correct the inventory. "+
		"If a host's own cluster has gone, `spray reset --limit HOST` clears it",
		name, strings.Join(sides, ", but "))
}

// validPEM reports whether a file holds a certificate or a public key.
func validPEM(file []byte) bool {
	_, err := keyutil.ParsePublicKeysPEM(file)
	return err == nil
}

// Fingerprint returns a short digest of a certificate's key, or of a public key's file.
func Fingerprint(file []byte) string {
	if leaf, err := pki.Leaf(file); err == nil {
		file = leaf.RawSubjectPublicKeyInfo
	}
	sum := sha256.Sum256(bytes.TrimSpace(file))
	return fmt.Sprintf("sha256:%x", sum[:8])
}

// SameCA reports whether both have a certificate of one key, however their files differ.
func SameCA(a, b pki.Pair) bool {
	return len(a.Cert) > 0 && (Fingerprint(a.Cert) == Fingerprint(b.Cert) || pki.ShareKey(a.Cert, b.Cert))
}

// MissingKeys names the parts of the cluster's keys that no reachable host has.
func (s *Survey) MissingKeys() (missing []string) {
	for _, a := range cas {
		if len(a.of(&s.Keys).Key) == 0 {
			missing = append(missing, a.name)
		}
	}
	return missing
}

// KeysOnlyOn names the parts of the cluster's keys that the chosen hosts have, and no other reachable one.
func (s *Survey) KeysOnlyOn(chosen func(*Host) bool) (last []string) {
	for _, a := range cas {
		holders := s.Reachable(func(h *Host) bool {
			return len(a.of(&h.Keys).Key) > 0 && SameCA(*a.of(&h.Keys), *a.of(&s.Keys))
		})
		if len(holders) > 0 && !slices.ContainsFunc(holders, func(h *Host) bool { return !chosen(h) }) {
			last = append(last, a.name)
		}
	}
	return last
}

// OtherEtcdData returns the error for a new member whose directory holds data that no file of a cluster names.
func (h *Host) OtherEtcdData() error {
	return fmt.Errorf("%s has etcd data in %s that is not known to be a cluster's, so spray will neither use nor delete it; move it away, or choose another etcd_data_dir",
		h.Name, h.Paths.EtcdData)
}

// CheckNewCluster fails if a new cluster must not be made on these hosts. New keys or a new etcd beside old ones would split or orphan a cluster.
func (s *Survey) CheckNewCluster() error {
	var problems []error
	for _, h := range s.Hosts() {
		switch {
		case !h.Reachable() && h.IsCore():
			problems = append(problems, fmt.Errorf("%s cannot be reached, and may hold a cluster; a new one is made only when every control plane and etcd host answers", h.Name))
		case h.EtcdData && !h.OwnsEtcdData():
			if h.EtcdMember {
				problems = append(problems, h.OtherEtcdData())
			}
		case h.EtcdData:
			problems = append(problems, fmt.Errorf("%s has etcd data in %s, but no host has that cluster's keys; bring back a backup with `spray etcd restore FILE`, or start afresh with `spray reset`",
				h.Name, h.Paths.EtcdData))
		case h.Joined:
			problems = append(problems, fmt.Errorf("%s has joined a cluster whose keys no host has; bring back a backup with `spray etcd restore FILE`, or start afresh with `spray reset`", h.Name))
		}
	}
	return errors.Join(problems...)
}
