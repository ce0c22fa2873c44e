package leftovers

import (
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/survey"
)

const rootConfig = "/root/.kube/config"

// findKubeconfigs prints each account's kubeconfig, and Ansible's backups of it.
const findKubeconfigs = `for f in /root/.kube/config /root/.kube/config.*~ /home/*/.kube/config /home/*/.kube/config.*~; do [ ! -f "$f" ] || printf '%s\0' "$f"; done`

// ownKubeconfig matches the files in the configuration's directory that name the host's cluster, and the copies of them.
var ownKubeconfig = regexp.MustCompile(`^(admin|kubelet)\.conf(\.old|` + ansibleBackup + `)?$`)

// planKubeconfigs takes the cluster out of the kubeconfigs that belong to root. Other clusters stay in them.
// Kubespray writes to the home that sudo leaves it, which may be the login's.
func (h Host) planKubeconfigs(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	out, err := host.Query(ctx, engine.Command{Script: findKubeconfigs})
	if err != nil {
		return nil, err
	}
	paths := strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
	files, err := host.Read(ctx, append(slices.Clone(paths), steps.Original(rootConfig))...)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	ca, err := h.ca(ctx, host)
	if err != nil {
		return nil, err
	}
	var changes []engine.Change
	// The ledger must neither bring back the cluster's file, nor delete one that the operator has made their own.
	original, replaced := files[steps.Original(rootConfig)]
	if _, had := withoutCluster(original.Content, ca); h.Managed && (had || !replaced) {
		changes = append(changes, steps.Disown(rootConfig))
	}
	for _, file := range paths {
		rest, had := withoutCluster(files[file].Content, ca)
		switch {
		case files[file].UID != 0 || !had:
		case len(rest) == 0:
			changes = append(changes, steps.Run("delete "+backupSuffix.ReplaceAllString(file, ".*~"), deleteKubeconfig(file)))
		default:
			edit, err := steps.Edit{Path: file, Transform: func(content string) string {
				if rest, had := withoutCluster([]byte(content), ca); had {
					return string(rest)
				}
				return content
			}}.Plan(ctx, host)
			if err != nil {
				return nil, err
			}
			for _, change := range edit { // without its diff, which has keys
				changes = append(changes, engine.Change{Summary: "take the cluster out of " + file, Apply: change.Apply})
			}
		}
	}
	return changes, nil
}

// deleteKubeconfig returns the command that deletes the file. If it was the last in root's directory, kubectl's cache and the directory go too.
func deleteKubeconfig(file string) engine.Command {
	return engine.Sh(`set -e; file=%s dir=%s
if [ "${file%%/*}" = "$dir" ] && ! ls -A "$dir" | grep -qvxF -e cache -e http-cache -e "${file##*/}"; then
	rm -rf --one-file-system "$dir/cache" "$dir/http-cache"; rm -f "$file"; rmdir "$dir" 2>/dev/null || :
else rm -f "$file"; fi`, file, path.Dir(rootConfig))
}

// ca returns the CA of the host's cluster. The host's own files come first, since it may belong to another cluster than the rest.
func (h Host) ca(ctx context.Context, host engine.Observer) (pki.Pair, error) {
	if len(h.Keys.Cluster.Cert) > 0 {
		return h.Keys.Cluster, nil
	}
	names, err := list(ctx, host, h.Paths.Config)
	if err != nil {
		return pki.Pair{}, err
	}
	var paths []string
	for _, name := range names[h.Paths.Config] {
		if ownKubeconfig.MatchString(name) {
			paths = append(paths, path.Join(h.Paths.Config, name))
		}
	}
	files, err := host.Read(ctx, paths...)
	for _, file := range paths {
		if config, err := clientcmd.Load(files[file].Content); err == nil {
			for _, c := range config.Clusters {
				if len(c.CertificateAuthorityData) > 0 {
					return pki.Pair{Cert: c.CertificateAuthorityData}, nil
				}
			}
		}
	}
	return h.Cluster.Cluster, err
}

// withoutCluster returns a kubeconfig without the CA's cluster, its contexts and its users, and whether it had any.
// The result is empty if nothing else is left.
func withoutCluster(kubeconfig []byte, ca pki.Pair) (rest []byte, had bool) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil || len(ca.Cert) == 0 {
		return nil, false
	}
	before := len(config.Clusters) + len(config.AuthInfos)
	gone := map[string]bool{}
	maps.DeleteFunc(config.Clusters, func(name string, c *api.Cluster) bool {
		gone[name] = survey.SameCA(pki.Pair{Cert: c.CertificateAuthorityData}, ca)
		return gone[name]
	})
	usedHere, usedElsewhere := map[string]bool{}, map[string]bool{}
	maps.DeleteFunc(config.Contexts, func(_ string, c *api.Context) bool {
		if gone[c.Cluster] {
			usedHere[c.AuthInfo] = true
		} else {
			usedElsewhere[c.AuthInfo] = true
		}
		return gone[c.Cluster]
	})
	maps.DeleteFunc(config.AuthInfos, func(name string, user *api.AuthInfo) bool {
		if leaf, err := pki.Leaf(user.ClientCertificateData); err == nil {
			return ca.Signed(leaf)
		}
		return usedHere[name] && !usedElsewhere[name]
	})
	switch left := len(config.Clusters) + len(config.AuthInfos); left {
	case before:
		return nil, false
	case 0:
		return nil, true
	}
	if config.Contexts[config.CurrentContext] == nil {
		config.CurrentContext = ""
	}
	rest, err = clientcmd.Write(*config)
	return rest, err == nil
}
