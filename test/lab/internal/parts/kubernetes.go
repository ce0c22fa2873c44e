package parts

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

var (
	kubeBinaries = []string{"kubeadm", "kubelet", "kubectl"}
	kubeImages   = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"}
)

// kubernetes holds the three downloads, and a layer NAME.tar for each image.
func kubernetes(version string) part {
	if isHyperkube(version) {
		return hyperkube(version)
	}
	return part{"kubernetes-" + version, func(ctx context.Context, j job) error {
		bin, err := kubernetesCommands(ctx, j, version)
		if err != nil {
			return err
		}
		for _, name := range kubeBinaries {
			if err := keep(filepath.Join(bin, name), filepath.Join(j.out, name)); err != nil {
				return err
			}
		}
		for _, name := range kubeImages {
			if err := writeArchive(filepath.Join(j.out, name+".tar"), commands(bin, "usr/local/bin/", name)); err != nil {
				return err
			}
		}
		return nil
	}}
}

func kubernetesCommands(ctx context.Context, j job, version string) (string, error) {
	// Older sources predate this Go by too much to be trusted with it.
	if slices.Contains(condaKubernetes, version) && (haveConda() || minor(version) < 29) {
		return conda(ctx, j, "kubernetes-server=="+version, "kubernetes-node=="+version, "kubernetes-client=="+version)
	}
	m, err := kubernetesModule(ctx, j, version)
	if err != nil {
		return "", err
	}
	m.packages = under("k8s.io/kubernetes/cmd", slices.Concat(kubeBinaries, kubeImages)...)
	return m.build(ctx, j)
}

// kubernetesModule returns the module that builds from Kubernetes' source, without any packages.
func kubernetesModule(ctx context.Context, j job, version string) (module, error) {
	goMod, err := moduleFile(ctx, j, "k8s.io/kubernetes", "v"+version, "go.mod")
	stamps := map[string]string{}
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		stamps[pkg+".gitVersion"] = "v" + version
		stamps[pkg+".gitMajor"] = "1"
		stamps[pkg+".gitMinor"] = strconv.Itoa(minor(version))
	}
	return module{require: []string{"k8s.io/kubernetes v" + version}, replace: stagingModules(goMod, version), stamps: stamps}, err
}

// stagingModules gives the published release of each module that Kubernetes takes from its own tree.
func stagingModules(goMod, version string) []string {
	var modules []string
	for line := range strings.Lines(goMod) {
		if _, path, ok := strings.Cut(line, "=> ./staging/src/"); ok {
			modules = append(modules, strings.TrimSpace(path)+" v0"+strings.TrimPrefix(version, "1"))
		}
	}
	return modules
}

// etcd holds the release archive and a layer.
func etcd(version string) part {
	return part{"etcd-" + version, func(ctx context.Context, j job) error {
		bin, names, err := etcdCommands(ctx, j, version)
		if err != nil {
			return err
		}
		top := "etcd-v" + version + "-linux-" + arch + "/"
		if err := writeArchive(filepath.Join(j.out, releaseFile), commands(bin, top, names...)); err != nil {
			return err
		}
		return writeArchive(filepath.Join(j.out, layerFile), commands(bin, "usr/local/bin/", names...))
	}}
}

func etcdCommands(ctx context.Context, j job, version string) (bin string, names []string, err error) {
	if minor(version) <= minor(oldEtcd) {
		bin, err = conda(ctx, j, "etcd=="+version)
		return bin, []string{"etcd", "etcdctl"}, err
	}
	m := module{packages: under("go.etcd.io/etcd", "server/v3", "etcdctl/v3", "etcdutl/v3")}
	for _, path := range m.packages {
		m.require = append(m.require, path+" v"+version)
	}
	if minor(version) == sharedEtcdMinor {
		m.replace = shared()
	}
	if bin, err = m.build(ctx, j); err != nil {
		return "", nil, err
	}
	return bin, []string{"etcd", "etcdctl", "etcdutl"}, os.Rename(filepath.Join(bin, "server"), filepath.Join(bin, "etcd"))
}
