// Package kubeconfig adds a cluster to the user's own kubeconfig.
package kubeconfig

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/internal/pki"
)

// Merged says where a cluster went.
type Merged struct {
	File    string `json:"file"`
	Context string `json:"context"`
	// Current says that kubectl now uses Context. A merge never moves it away from another one.
	Current bool `json:"current"`
}

// Merge adds the current context of data to the file that kubectl would write to.
// An entry with one of the retired CAs counts as the same cluster's.
func Merge(data, retired []byte) (m Merged, err error) {
	e, err := parseEntry(data)
	if err != nil {
		return m, err
	}
	e.cas = pki.Bundle(e.cluster.CertificateAuthorityData, retired)
	files, err := userFiles()
	if err != nil {
		return m, err
	}
	own := max(0, slices.IndexFunc(files, func(file string) bool {
		_, err := os.Stat(file)
		return err == nil
	}))
	m.File = files[own]
	unlock, err := lock(m.File)
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, unlock()) }()

	configs, current := make([]*api.Config, len(files)), ""
	for i, file := range files {
		if configs[i], err = read(file); err != nil {
			return m, err
		}
		current = cmp.Or(current, configs[i].CurrentContext)
	}
	config := configs[own]
	m.Context = e.addTo(config, slices.Delete(configs, own, own+1))
	if current == "" {
		current, config.CurrentContext = m.Context, m.Context
	}
	m.Current = current == m.Context
	if data, err = clientcmd.Write(*config); err != nil {
		return m, err
	}
	return m, replace(m.File, data)
}

func userFiles() ([]string, error) {
	files := slices.DeleteFunc(filepath.SplitList(os.Getenv("KUBECONFIG")), func(file string) bool { return file == "" })
	if len(files) > 0 {
		return files, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, fmt.Errorf("%w; name the file in KUBECONFIG", err)
	}
	return []string{filepath.Join(home, ".kube", "config")}, nil
}

func read(file string) (*api.Config, error) {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a kubeconfig, so nothing was merged: %w; fix it, or name another file in KUBECONFIG", file, err)
	}
	return config, nil
}

// lock takes the lock that kubectl takes.
func lock(file string) (unlock func() error, err error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(file+".lock", os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("another program is writing %s; try again, or if none is, delete %[1]s.lock", file)
	}
	if err != nil {
		return nil, err
	}
	return func() error { return errors.Join(f.Close(), os.Remove(f.Name())) }, nil
}

// replace writes beside the file and renames, with mode 0600. A symbolic link stays one.
func replace(file string, data []byte) error {
	if info, err := os.Lstat(file); err == nil {
		if info.Mode().Type() == fs.ModeSymlink {
			target, err := filepath.EvalSymlinks(file)
			if err != nil {
				return fmt.Errorf("%s is a link that leads nowhere: %w", file, err)
			}
			return replace(target, data)
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not an ordinary file; name another in KUBECONFIG", file)
		}
	}
	return localfile.Write(file, 0o600, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

// entry is one context, with its cluster and its user.
type entry struct {
	name    string
	context *api.Context
	cluster *api.Cluster
	user    *api.AuthInfo
	// cas are all that the cluster has had.
	cas []byte
}

func parseEntry(data []byte) (entry, error) {
	config, err := clientcmd.Load(data)
	if err != nil {
		return entry{}, fmt.Errorf("the cluster's kubeconfig cannot be read: %w", err)
	}
	e := entry{name: config.CurrentContext, context: config.Contexts[config.CurrentContext]}
	if e.context != nil {
		e.cluster, e.user = config.Clusters[e.context.Cluster], config.AuthInfos[e.context.AuthInfo]
	}
	if e.cluster == nil || e.user == nil || len(e.cluster.CertificateAuthorityData) == 0 {
		return entry{}, errors.New("the cluster's kubeconfig has no current context with a CA and a user")
	}
	return e, nil
}

// addTo puts the entry into config and returns its context's name. Most clusters have the same
// names, so only the CA tells whether an entry is this cluster's, and may be renewed.
// Names in others are avoided too, since kubectl lets one file's entries hide another's.
func (e entry) addTo(config *api.Config, others []*api.Config) string {
	clusters, users, contexts := namesInUse(append(others, config))

	clusterName := choose(e.context.Cluster, config.Clusters, clusters, func(c *api.Cluster) bool {
		return bytes.Equal(bytes.TrimSpace(c.CertificateAuthorityData), bytes.TrimSpace(e.cluster.CertificateAuthorityData)) || pki.ShareKey(c.CertificateAuthorityData, e.cas)
	})
	if known := config.Clusters[clusterName]; known != nil {
		// The rest, such as proxy-url, is the user's.
		known.Server, known.TLSServerName, known.CertificateAuthorityData = e.cluster.Server, e.cluster.TLSServerName, e.cluster.CertificateAuthorityData
	} else {
		config.Clusters[clusterName] = e.cluster
	}

	userName := choose(e.context.AuthInfo, config.AuthInfos, users, e.renews)
	if known := config.AuthInfos[userName]; known != nil && e.user.Exec == nil {
		known.ClientCertificateData, known.ClientKeyData, known.ClientKey = e.user.ClientCertificateData, e.user.ClientKeyData, ""
	} else if known == nil {
		config.AuthInfos[userName] = e.user
	}

	contextName := choose(e.name, config.Contexts, contexts, func(c *api.Context) bool {
		return c.Cluster == clusterName && c.AuthInfo == userName
	})
	if config.Contexts[contextName] == nil {
		config.Contexts[contextName] = &api.Context{Cluster: clusterName, AuthInfo: userName}
	}
	return contextName
}

// renews reports whether user holds a certificate from this cluster for the same identity, expired or not, or logs in in the same way.
func (e entry) renews(user *api.AuthInfo) bool {
	if login := e.user.Exec; login != nil { // the user may have added arguments, such as the client's secret
		return user.Exec != nil && !slices.ContainsFunc(login.Args, func(arg string) bool { return !slices.Contains(user.Exec.Args, arg) })
	}
	old, errOld := cert.ParseCertsPEM(user.ClientCertificateData)
	fresh, errFresh := cert.ParseCertsPEM(e.user.ClientCertificateData)
	cas, errCA := cert.ParseCertsPEM(e.cas)
	if errors.Join(errOld, errFresh, errCA) != nil || old[0].Subject.CommonName != fresh[0].Subject.CommonName {
		return false
	}
	return slices.ContainsFunc(cas, func(ca *x509.Certificate) bool { return old[0].CheckSignatureFrom(ca) == nil })
}

// namesInUse lists the configs' names, also those that are only referred to: to define one would give an old context a new meaning.
func namesInUse(configs []*api.Config) (clusters, users, contexts []string) {
	for _, c := range configs {
		clusters = slices.AppendSeq(clusters, maps.Keys(c.Clusters))
		users = slices.AppendSeq(users, maps.Keys(c.AuthInfos))
		contexts = append(contexts, c.CurrentContext)
		for name, context := range c.Contexts {
			clusters, users, contexts = append(clusters, context.Cluster), append(users, context.AuthInfo), append(contexts, name)
		}
	}
	return clusters, users, contexts
}

// choose returns the name that an earlier merge gave, or else the first of base, base-2, ... that is free.
func choose[T any](base string, entries map[string]T, used []string, ours func(T) bool) string {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if (name == base || strings.TrimRight(name, "0123456789") == base+"-") && ours(entries[name]) {
			return name
		}
	}
	name := base
	for n := 2; slices.Contains(used, name); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}
