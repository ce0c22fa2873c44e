package kubeadm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/spray/spray/internal/release"
)

// shape is what sets one version of kubeadm's configuration API apart.
type shape struct {
	// flat has apiServerExtraArgs and the like at the top, mounts that are read-only unless
	// writable, one string for the etcd image and no dns section.
	flat bool
	// patches has patches.directory.
	patches bool
	// argLists has flags as a list, not a map.
	argLists bool
	// addOnSwitches has dns.disabled and proxy.disabled.
	addOnSwitches bool
	// validity has the certificates' validity periods, and the kind of their keys.
	validity bool
}

var shapes = map[string]shape{
	"v1alpha3": {flat: true},
	"v1beta1":  {},
	"v1beta2":  {},
	"v1beta3":  {patches: true},
	"v1beta4":  {patches: true, argLists: true, addOnSwitches: true, validity: true},
}

// Render returns the Init, Cluster and Kubelet documents for the Release's kubeadm. Equal
// inputs give equal bytes. kube-proxy and CoreDNS are marked as not kubeadm's where the shape can say so.
func Render(r release.Release, c Config) ([]byte, error) {
	s, known := shapes[r.KubeadmAPI]
	if !known {
		return nil, fmt.Errorf("kubeadm configuration: unknown API version %q", r.KubeadmAPI)
	}
	if err := c.validate(r, s); err != nil {
		return nil, fmt.Errorf("kubeadm configuration: %w", err)
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(s.init(r, c)), encoder.Encode(s.cluster(r, c)), encoder.Encode(kubelet(r, c)))
	if err = cmp.Or(err, encoder.Close()); err != nil {
		return nil, fmt.Errorf("kubeadm configuration: %w", err)
	}
	return out.Bytes(), nil
}

func kubeadmHeader(r release.Release, kind string) header {
	return header{"kubeadm.k8s.io/" + r.KubeadmAPI, kind}
}

func (s shape) init(r release.Release, c Config) initDocument {
	d := initDocument{header: kubeadmHeader(r, "InitConfiguration")}
	if c.Token != nil {
		d.BootstrapTokens = []bootstrapToken{{text(c.Token.Value), duration(c.Token.TTL)}}
	}
	if endpoint := (apiEndpoint{text(c.AdvertiseAddress), c.Port}); s.flat {
		d.APIEndpoint = endpoint
	} else {
		d.LocalAPIEndpoint = endpoint
	}
	d.NodeRegistration.Name = text(c.NodeName)
	if socket := strings.TrimPrefix(c.CRISocket, "unix://"); socket == "" || r.Dockershim {
		// While there is a dockershim, kubeadm tells it from other runtimes by its bare path.
		d.NodeRegistration.CRISocket = text(socket)
	} else {
		d.NodeRegistration.CRISocket = text("unix://" + socket)
	}
	d.Patches.Directory = text(c.PatchesDir)
	return d
}

func (s shape) cluster(r release.Release, c Config) clusterDocument {
	d := clusterDocument{
		header:               kubeadmHeader(r, "ClusterConfiguration"),
		ClusterName:          text(c.ClusterName),
		KubernetesVersion:    text(r.Kubernetes.String()),
		ControlPlaneEndpoint: text(c.Endpoint),
		CertificatesDir:      text(c.CertDir),
		ImageRepository:      text(strings.TrimRight(cmp.Or(c.ImageRepository, release.DefaultKubeRepo), "/")),
		FeatureGates:         c.KubeadmFeatureGates,
	}
	d.Networking.DNSDomain = text(c.Networking.DNSDomain)
	d.Networking.PodSubnet = text(c.Networking.PodSubnet)
	d.Networking.ServiceSubnet = text(c.Networking.ServiceSubnet)
	if e := c.ExternalEtcd; e != nil {
		d.Etcd.External = &externalEtcd{texts(e.Endpoints), text(e.CAFile), text(e.CertFile), text(e.KeyFile)}
	} else {
		d.Etcd.Local = &localEtcd{text(c.LocalEtcd.DataDir)}
	}

	api, manager, scheduler := s.component(c.APIServer), s.component(c.ControllerManager), s.component(c.Scheduler)
	api.CertSANs = texts(c.SANs)
	if s.flat {
		d.APIServerCertSANs, d.APIServerExtraArgs, d.APIServerExtraVolumes = api.CertSANs, api.ExtraArgs, api.ExtraVolumes
		d.ControllerManagerExtraArgs, d.ControllerManagerExtraVolumes = manager.ExtraArgs, manager.ExtraVolumes
		d.SchedulerExtraArgs, d.SchedulerExtraVolumes = scheduler.ExtraArgs, scheduler.ExtraVolumes
		return d
	}
	d.APIServer, d.ControllerManager, d.Scheduler = api, manager, scheduler
	d.DNS.Disabled, d.Proxy.Disabled = s.addOnSwitches, s.addOnSwitches
	if s.validity {
		d.CertValidity, d.CAValidity, d.KeyAlgorithm = duration(c.CertValidity), duration(c.CAValidity), text(c.KeyAlgorithm)
	}
	return d
}

func (s shape) component(c Component) component {
	d := component{ExtraArgs: extraArgs{c.Args, s.argLists}}
	for _, v := range c.Volumes {
		d.ExtraVolumes = append(d.ExtraVolumes, mount{
			Name: text(v.Name), HostPath: text(v.HostPath), MountPath: text(v.MountPath),
			ReadOnly: v.ReadOnly && !s.flat,
			Writable: !v.ReadOnly && s.flat,
		})
	}
	return d
}

func kubelet(r release.Release, c Config) kubeletDocument {
	d := kubeletDocument{
		header:        header{"kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"},
		CgroupDriver:  text(c.CgroupDriver),
		ClusterDNS:    texts(c.ClusterDNS),
		ClusterDomain: text(c.Networking.DNSDomain),
	}
	if c.AllowCgroupV1 && r.RefusesCgroupV1 {
		d.FailCgroupV1 = new(false)
	}
	return d
}

func duration(d time.Duration) text {
	if d == 0 {
		return ""
	}
	return text(d.String())
}
