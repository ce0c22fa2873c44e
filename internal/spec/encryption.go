package spec

import (
	"bytes"
	"fmt"
	"path"
	"slices"

	"github.com/spray/spray/internal/encryption"
)

// EncryptionFlag names the API server's encryption configuration. Before 1.13 it has a prefix.
const EncryptionFlag = "encryption-provider-config"

// Encryption is what the inventory asks of encryption at rest. What a cluster has comes first.
type Encryption struct {
	encryption.Request
	// Flag is EncryptionFlag as this version spells it.
	Flag string
	// Own says that the operator gives the API servers a configuration, which spray leaves alone.
	Own bool
	// Off and ChoseAlgorithm say that the inventory has those values itself, and not by default.
	Off, ChoseAlgorithm bool
}

func (r *reader) encryption(c *Cluster, cp ControlPlane) Encryption {
	const oldFlag = "experimental-" + EncryptionFlag
	on, set := encryptData.lookup(r)
	old := !c.Release.Kubernetes.AtLeast(1, 13)
	e := Encryption{Request: encryption.Request{On: on, OldKind: old}, Flag: choose(old, oldFlag, EncryptionFlag), Off: set && !on}
	for _, flag := range []string{EncryptionFlag, oldFlag} {
		e.Own = e.Own || !slices.Contains([]string{"", path.Join(c.Paths.Certs, encryption.FileName)}, cp.APIServer.Args[flag])
	}
	e.Own = e.Own || slices.ContainsFunc(cp.Patches, func(f File) bool { return bytes.Contains(f.Content, []byte(EncryptionFlag+"=")) })
	if !on {
		return e
	}
	if e.Own {
		r.refuse("is true, but the API servers are given an "+EncryptionFlag+" of your own", "remove one of the two", encryptData.declaration)
	}

	e.Algorithm, e.ChoseAlgorithm = encryptAlgorithm.lookup(r)
	e.Token = r.hide(encryptToken.get(r))
	if err := encryption.CheckKey(e.Algorithm, len(e.Token)); err != nil && e.Token != "" {
		r.refuse(err.Error(), "give 32 letters and digits, or remove it", encryptToken.declaration, encryptAlgorithm.declaration)
	}
	named := sortedSet(encryptResources.get(r))
	for _, resource := range named {
		// An API server refuses a list in which one name covers another.
		if !slices.ContainsFunc(named, func(other string) bool { return other != resource && encryption.Covers(other, resource) }) {
			e.Resources = append(e.Resources, resource)
		}
		if resource[0] == '*' && r.knowsVersion() && !c.Release.Kubernetes.AtLeast(1, 27) {
			r.refuse(fmt.Sprintf("has %s, and wildcards came with Kubernetes 1.27", resource), "name each resource", encryptResources.declaration)
		}
	}
	if len(named) == 0 {
		r.refuse("is empty", "name a resource, such as secrets", encryptResources.declaration)
	}
	return e
}
