package controlplane

import (
	"bytes"
	"fmt"
	"path"
	"slices"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane/encryption"
)

// EncryptionFlag names the API server's encryption configuration. Before 1.13 it has a prefix.
const EncryptionFlag = "encryption-provider-config"

// EncryptionSettings is what the inventory asks of encryption at rest. What a cluster has comes first.
type EncryptionSettings struct {
	encryption.Request
	// Flag is EncryptionFlag as this version spells it.
	Flag string
	// Own says that the operator gives the API servers a configuration, which spray leaves alone.
	Own bool
	// Off and ChoseAlgorithm say that the inventory has those values itself, and not by default.
	Off, ChoseAlgorithm bool
}

func encryptionSettings(r *spec.Reader, c *spec.Cluster, cp Settings) EncryptionSettings {
	const oldFlag = "experimental-" + EncryptionFlag
	on, set := encryptData.Lookup(r)
	old := !c.Release.Kubernetes.AtLeast(1, 13)
	e := EncryptionSettings{Request: encryption.Request{On: on, OldKind: old}, Flag: vars.If(old, oldFlag, EncryptionFlag), Off: set && !on}
	for _, flag := range []string{EncryptionFlag, oldFlag} {
		e.Own = e.Own || !slices.Contains([]string{"", path.Join(c.Paths.Certs, encryption.FileName)}, cp.APIServer.Args[flag])
	}
	e.Own = e.Own || slices.ContainsFunc(c.Patches, func(f spec.File) bool { return bytes.Contains(f.Content, []byte(EncryptionFlag+"=")) })
	if !on {
		return e
	}
	if e.Own {
		r.Refuse("is true, but the API servers are given an "+EncryptionFlag+" of your own", "remove one of the two", encryptData)
	}

	e.Algorithm, e.ChoseAlgorithm = encryptAlgorithm.Lookup(r)
	e.Token = r.Hide(encryptToken.Get(r))
	if err := encryption.CheckKey(e.Algorithm, len(e.Token)); err != nil && e.Token != "" {
		r.Refuse(err.Error(), "give 32 letters and digits, or remove it", encryptToken, encryptAlgorithm)
	}
	named := vars.SortedSet(encryptResources.Get(r))
	for _, resource := range named {
		// An API server refuses a list in which one name covers another.
		if !slices.ContainsFunc(named, func(other string) bool { return other != resource && encryption.Covers(other, resource) }) {
			e.Resources = append(e.Resources, resource)
		}
		if resource[0] == '*' && r.KnowsVersion() && !c.Release.Kubernetes.AtLeast(1, 27) {
			r.Refuse(fmt.Sprintf("has %s, and wildcards came with Kubernetes 1.27", resource), "name each resource", encryptResources)
		}
	}
	if len(named) == 0 {
		r.Refuse("is empty", "name a resource, such as secrets", encryptResources)
	}
	return e
}
