package parts

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/spray/spray/test/lab/programs"
)

// packed builds a module and archives its commands, under prefix, as the part's one file.
func packed(name, file, prefix string, m module) part {
	return part{name, func(ctx context.Context, j job) error {
		bin, err := m.build(ctx, j)
		if err != nil {
			return err
		}
		var names []string
		for _, pkg := range m.packages {
			names = append(names, path.Base(pkg))
		}
		return writeArchive(filepath.Join(j.out, file), commands(bin, prefix, names...))
	}}
}

func containerd() part {
	const root = "github.com/containerd/containerd/v2"
	return packed("containerd-"+containerdVersion, releaseFile, "bin/", module{
		require:  []string{root + " v" + containerdVersion},
		replace:  shared(),
		packages: under(root+"/cmd", "containerd", "containerd-shim-runc-v2", "ctr"),
		tags:     "no_btrfs",
		stamps:   map[string]string{root + "/version.Version": "v" + containerdVersion},
	})
}

func crictl() part {
	const root = "sigs.k8s.io/cri-tools"
	return packed("crictl-"+crictlVersion, releaseFile, "", module{
		require: []string{
			root + " v" + crictlVersion,
			// It asks for release candidates of these.
			"k8s.io/cri-api v0.34.10", "k8s.io/cri-client v0.34.3", "k8s.io/kubectl v0.34.3",
			// The shared modules raise a part of OpenTelemetry, whose modules compile only in step.
			"go.opentelemetry.io/otel v1.44.0", "go.opentelemetry.io/otel/metric v1.44.0",
			"go.opentelemetry.io/otel/sdk v1.44.0", "go.opentelemetry.io/otel/trace v1.44.0",
		},
		replace:  shared(),
		packages: []string{root + "/cmd/crictl"},
		stamps:   map[string]string{root + "/pkg/version.Version": "v" + crictlVersion},
	})
}

func cniPlugins() part {
	const root = "github.com/containernetworking/plugins"
	packages := under(root+"/plugins", "main/bridge", "main/loopback", "main/macvlan", "main/ptp", "ipam/host-local", "meta/portmap", "meta/bandwidth")
	return packed(fmt.Sprintf("cni-plugins-%s-%.4x", cniVersion, sha256.Sum256(fmt.Append(nil, packages))), releaseFile, "./", module{
		require:  []string{root + " v" + cniVersion},
		replace:  shared(),
		packages: packages,
		stamps:   map[string]string{root + "/pkg/utils/buildversion.BuildVersion": "v" + cniVersion},
	})
}

// coreDNSPlugins leaves out the cloud providers' plugins, which are most of a full build.
var coreDNSPlugins = []string{
	"autopath", "bind", "cache", "errors", "forward", "health", "hosts", "k8s_external", "kubernetes", "loadbalance",
	"log", "loop", "metrics", "ready", "reload", "rewrite", "template", "whoami",
}

func coreDNS(version string) part {
	const root = "github.com/coredns/coredns"
	if version == oldCoreDNS {
		return fromConda("coredns-"+version, "coredns=="+version, layerFile, "", "coredns")
	}
	source := fmt.Sprintf("package main\nimport %q\n", root+"/coremain")
	for _, plugin := range under(root+"/plugin", coreDNSPlugins...) {
		source += fmt.Sprintf("import _ %q\n", plugin)
	}
	return packed(fmt.Sprintf("coredns-%s-%.4x", version, sha256.Sum256([]byte(source))), layerFile, "", module{
		require:  []string{root + " v" + version},
		replace:  shared(),
		files:    map[string]string{"coredns/main.go": source + "func main() { coremain.Run() }\n"},
		packages: []string{"./coredns"},
	})
}

func flannel() part {
	const root, name = "github.com/flannel-io/flannel", "flannel-" + flannelVersion
	return part{name, func(ctx context.Context, j job) error {
		source, err := moduleFile(ctx, j, root, "v"+flannelVersion, "main.go")
		if err != nil {
			return err
		}
		// One of these backends needs a cloud's SDK, the other cgo.
		for _, backend := range under(root+"/pkg/backend", "tencentvpc", "udp") {
			source = strings.Replace(source, fmt.Sprintf("_ %q", backend), "", 1)
		}
		return packed(name, layerFile, "opt/bin/", module{
			require:  []string{root + " v" + flannelVersion},
			replace:  shared(),
			files:    map[string]string{"flanneld/main.go": source},
			packages: []string{"./flanneld"},
			stamps:   map[string]string{root + "/pkg/version.Version": "v" + flannelVersion},
		}).build(ctx, j)
	}}
}

// kubeRouter is named after its source too, so that an edit rebuilds it.
func kubeRouter() part {
	return packed(fmt.Sprintf("kube-router-%s-%.4x", kubeRouterVersion, sha256.Sum256([]byte(programs.KubeRouter))), layerFile, "usr/local/bin/", module{
		require:  []string{"github.com/cloudnativelabs/kube-router/v2 v" + kubeRouterVersion},
		replace:  shared(),
		files:    map[string]string{"kube-router/main.go": programs.KubeRouter},
		packages: []string{"./kube-router"},
	})
}

// ownProgram is named after its source, so that an edit rebuilds it.
func ownProgram(name string) part {
	file := name + "/main.go"
	source, err := programs.Source.ReadFile(file)
	if err != nil {
		panic(err) // the names are constants, and the files are embedded
	}
	return packed(fmt.Sprintf("%s-%.4x", name, sha256.Sum256(source)), layerFile, "", module{
		files:    map[string]string{file: string(source)},
		packages: []string{"./" + name},
	})
}
