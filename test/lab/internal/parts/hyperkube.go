package parts

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// hyperkubePackages maps the versions that come as one program, hyperkube, to their conda-forge packages.
// The package 1.16.4 calls itself v1.16.5-beta.0, so the lab serves it under that number.
var hyperkubePackages = map[string]string{"1.15.4": "1.15.4", "1.16.5": "1.16.4"}

// standInKubeadm is the oldest kubeadm that conda-forge has. The hyperkube packages have none.
const standInKubeadm = "1.17.5"

func isHyperkube(version string) bool { return hyperkubePackages[version] != "" }

// imageLayer names the file of a Kubernetes part that holds an image's program.
func imageLayer(version, image string) string {
	if isHyperkube(version) {
		return layerFile
	}
	return image + ".tar"
}

// hyperkube holds the three downloads, and one layer for all the images. hyperkube acts as the program that it is named after.
func hyperkube(version string) part {
	return part{"kubernetes-" + version, func(ctx context.Context, j job) error {
		bin, err := conda(ctx, j, "kubernetes=="+hyperkubePackages[version])
		if err != nil {
			return err
		}
		layer := commands(bin, "usr/local/bin/", "hyperkube")
		for _, name := range kubeImages {
			layer = append(layer, entry{name: "usr/local/bin/" + name, link: "hyperkube"})
		}
		if err := writeArchive(filepath.Join(j.out, layerFile), layer); err != nil {
			return err
		}
		for _, name := range []string{"kubelet", "kubectl"} {
			link := filepath.Join(j.scratch, name)
			if err := os.Link(filepath.Join(bin, "hyperkube"), link); err != nil {
				return err
			}
			if err := keep(link, filepath.Join(j.out, name)); err != nil {
				return err
			}
		}
		return oldKubeadm(ctx, job{out: j.out, scratch: filepath.Join(j.scratch, "kubeadm")})
	}}
}

// oldKubeadm adds a kubeadm that deploys 1.15 and 1.16. It is standInKubeadm with the lowest version that it accepts changed.
func oldKubeadm(ctx context.Context, j job) error {
	const lowest, lowered = "v1.16.0", "v1.15.0"
	bin, err := conda(ctx, j, "kubernetes-server=="+standInKubeadm, "kubernetes-node=="+standInKubeadm)
	if err != nil {
		return err
	}
	program, err := os.ReadFile(filepath.Join(bin, "kubeadm"))
	if err != nil {
		return err
	}
	if n := bytes.Count(program, []byte(lowest)); n != 1 {
		return fmt.Errorf("kubeadm %s holds %s %d times, not once", standInKubeadm, lowest, n)
	}
	changed := filepath.Join(j.scratch, "changed")
	if err := os.WriteFile(changed, bytes.Replace(program, []byte(lowest), []byte(lowered), 1), 0o755); err != nil {
		return err
	}
	return keep(changed, filepath.Join(j.out, "kubeadm"))
}
