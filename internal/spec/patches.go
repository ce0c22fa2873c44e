package spec

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
)

// patches is kubeadm_patches in either of its forms.
type patches struct {
	items                []patch
	sourceDir, targetDir string
}

type patch struct {
	target, kind string
	body         value
}

// patchElsewhere has kubeadm's other targets, which it does not render here, and what to use for each.
var patchElsewhere = map[string]string{
	"etcd":                 "use etcd_extra_vars",
	"kubeletconfiguration": "use kubelet_config_extra_args",
	"corednsdeployment":    "remove it",
}

var (
	patchTarget = oneOf(release.APIServer, release.ControllerManager, release.Scheduler, "etcd", "kubeletconfiguration", "corednsdeployment")
	patchFile   = regexp.MustCompile(`^(kube-apiserver|kube-controller-manager|kube-scheduler|etcd|kubeletconfiguration|corednsdeployment).*\.(yaml|json)$`)

	patchBody = kind[value]{"a map or a list", func(v value) (value, error) {
		if source, _ := v.scalar(); v.isText() {
			v.json, _ = yaml.YAMLToJSON([]byte(source)) // text that is not YAML fails below
		}
		if !v.isMap() && !v.isList() {
			return v, &misfit{cause: "is neither a map nor a list", fix: "give the patch as YAML"}
		}
		return v, nil
	}}
	patchList = listOf("a list of {target, type, patch}", recordOf("{target, type, patch}", func(rec *record) patch {
		p := patch{need(rec, "target", patchTarget), cmp.Or(take(rec, "type", oneOf("strategic", "merge", "json")), "strategic"), need(rec, "patch", patchBody)}
		rec.refuse(p.body.isList() != (p.kind == "json"), "has a patch that does not suit the type "+p.kind, "give a list of operations for json, and a map for the others")
		return p
	}))
	patchDirs = recordOf("{enabled, source_dir, dest_dir}", func(rec *record) patches {
		enabled, p := take(rec, "enabled", boolean), patches{sourceDir: take(rec, "source_dir", text), targetDir: take(rec, "dest_dir", ownDir)}
		if !enabled {
			return patches{}
		}
		p.sourceDir = cmp.Or(p.sourceDir, "patches")
		return p
	})
	patchSet = kind[patches]{patchList.name, func(v value) (patches, error) {
		if v.unfolded().isMap() {
			return patchDirs.parse(v)
		}
		items, err := patchList.parse(v)
		return patches{items: items}, err
	}}
)

func (r *reader) patches(c *Cluster) (dir string, files []File) {
	set, d := kubeadmPatches.get(r), kubeadmPatches.declaration
	dir = cmp.Or(set.targetDir, patchesDir.get(r))
	add := func(target, name string, content []byte) {
		if fix, elsewhere := patchElsewhere[target]; elsewhere && (target != "etcd" || !c.Paths.StackedEtcd) {
			r.refuse(fmt.Sprintf("patches %s, which kubeadm does not write in a cluster of spray's", target), fix, d)
		}
		files = append(files, File{Path: path.Join(dir, name), Content: content})
	}
	// kubeadm applies the files in the order of their names.
	for i, p := range set.items {
		add(p.target, fmt.Sprintf("%s%04d+%s.yaml", p.target, i+1, p.kind), r.yaml(p.body))
	}
	if set.sourceDir != "" {
		source := r.source.localPath(set.sourceDir)
		entries, err := os.ReadDir(source)
		for _, entry := range entries {
			if m := patchFile.FindStringSubmatch(entry.Name()); m != nil && err == nil {
				var content []byte
				content, err = os.ReadFile(filepath.Join(source, entry.Name()))
				add(m[1], entry.Name(), content)
			}
		}
		if err != nil {
			r.refuse(err.Error(), "correct source_dir", d)
		}
	}
	if len(files) > 0 && !c.Release.Kubernetes.AtLeast(1, 19) {
		r.refuse("kubeadm takes patches only from 1.19", "remove them until then", d)
	}
	return dir, files
}

// localPath resolves a path on the operator's machine against the inventory's directory.
func (s *Source) localPath(name string) string {
	if name = expandHome(name); filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.dir, name)
}

func expandHome(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return name
}
