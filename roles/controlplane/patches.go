package controlplane

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// patches is kubeadm_patches in either of its forms.
type patches struct {
	items                []patch
	sourceDir, targetDir string
}

type patch struct {
	target, kind string
	body         vars.Value
}

// unpatchable has kubeadm's other targets, which it does not render here, and what to use for each.
var unpatchable = map[string]string{
	"etcd":                 "use etcd_extra_vars",
	"kubeletconfiguration": "use kubelet_config_extra_args",
	"corednsdeployment":    "use addons_patches",
}

var (
	patchTarget = vars.OneOf(release.APIServer, release.ControllerManager, release.Scheduler, "etcd", "kubeletconfiguration", "corednsdeployment")
	patchFile   = regexp.MustCompile(`^(kube-apiserver|kube-controller-manager|kube-scheduler|etcd|kubeletconfiguration|corednsdeployment).*\.(yaml|json)$`)

	patchBody = vars.Kind[vars.Value]{Name: "a map or a list", Parse: func(v vars.Value) (vars.Value, error) {
		if source, _ := v.Scalar(); v.IsText() {
			v.JSON, _ = yaml.YAMLToJSON([]byte(source)) // text that is not YAML fails below
		}
		if !v.IsMap() && !v.IsList() {
			return v, &vars.ValueError{Cause: "is neither a map nor a list", Fix: "give the patch as YAML"}
		}
		return v, nil
	}}
	patchList = vars.ListOf("a list of {target, type, patch}", vars.RecordOf("{target, type, patch}", func(rec *vars.Record) patch {
		p := patch{vars.Need(rec, "target", patchTarget), cmp.Or(vars.Take(rec, "type", vars.OneOf("strategic", "merge", "json")), "strategic"), vars.Need(rec, "patch", patchBody)}
		rec.Refuse(p.body.IsList() != (p.kind == "json"), "has a patch that does not suit the type "+p.kind, "give a list of operations for json, and a map for the others")
		return p
	}))
	patchDirs = vars.RecordOf("{enabled, source_dir, dest_dir}", func(rec *vars.Record) patches {
		enabled, p := vars.Take(rec, "enabled", vars.Boolean), patches{sourceDir: vars.Take(rec, "source_dir", vars.Text), targetDir: vars.Take(rec, "dest_dir", spec.OwnDir)}
		if !enabled {
			return patches{}
		}
		p.sourceDir = cmp.Or(p.sourceDir, "patches")
		return p
	})
	patchSet = vars.Kind[patches]{Name: patchList.Name, Parse: func(v vars.Value) (patches, error) {
		if v.Unfolded().IsMap() {
			return patchDirs.Parse(v)
		}
		items, err := patchList.Parse(v)
		return patches{items: items}, err
	}}
)

// readPatches returns the patch files, and their directory on the hosts.
func readPatches(r *spec.Reader, c *spec.Cluster) (dir string, files []spec.File) {
	set := kubeadmPatches.Get(r)
	dir = cmp.Or(set.targetDir, patchesDir.Get(r))
	add := func(target, name string, content []byte) {
		if fix, elsewhere := unpatchable[target]; elsewhere && (target != "etcd" || !c.Paths.StackedEtcd) {
			r.Warn(fmt.Sprintf("its patch for %s has no effect, as in Kubespray, since kubeadm does not write that", target), fix, kubeadmPatches)
			return
		}
		files = append(files, spec.File{Path: path.Join(dir, name), Content: content})
	}
	// kubeadm applies the files in the order of their names.
	for i, p := range set.items {
		add(p.target, fmt.Sprintf("%s%04d+%s.yaml", p.target, i+1, p.kind), r.YAML(p.body))
	}
	if set.sourceDir != "" {
		source := r.Source.LocalPath(set.sourceDir)
		entries, err := os.ReadDir(source)
		for _, entry := range entries {
			if m := patchFile.FindStringSubmatch(entry.Name()); m != nil && err == nil {
				var content []byte
				content, err = r.Source.ReadFile(filepath.Join(source, entry.Name()))
				add(m[1], entry.Name(), content)
			}
		}
		if err != nil {
			r.Refuse(err.Error(), "correct source_dir", kubeadmPatches)
		}
	}
	if len(files) > 0 && !c.Release.Kubernetes.AtLeast(1, 19) {
		r.Refuse("kubeadm takes patches only from 1.19", "remove them until then", kubeadmPatches)
	}
	return dir, files
}
