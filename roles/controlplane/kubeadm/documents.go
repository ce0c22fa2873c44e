package kubeadm

import (
	"maps"
	"slices"

	"gopkg.in/yaml.v3"
)

// The types below are the union of kubeadm's five shapes. Render fills in only the
// fields of one shape, and the rest are omitted.

// text is a string that is always double-quoted, so that no YAML parser, of
// whichever age, reads it as a number, a boolean or the start of a document.
type text string

func (t text) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: string(t)}, nil
}

func texts(values []string) []text {
	out := make([]text, len(values))
	for i, v := range values {
		out[i] = text(v)
	}
	return out
}

// extraArgs is a component's flags, as a map or as a list of names and values.
type extraArgs struct {
	values map[string]string
	asList bool
}

func (a extraArgs) IsZero() bool { return len(a.values) == 0 }

func (a extraArgs) MarshalYAML() (any, error) {
	if !a.asList {
		quoted := make(map[string]text, len(a.values))
		for name, value := range a.values {
			quoted[name] = text(value)
		}
		return quoted, nil
	}
	type arg struct{ Name, Value text }
	var list []arg
	for _, name := range slices.Sorted(maps.Keys(a.values)) {
		list = append(list, arg{text(name), text(a.values[name])})
	}
	return list, nil
}

type header struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
}

type initDocument struct {
	header           `yaml:",inline"`
	BootstrapTokens  []bootstrapToken `yaml:"bootstrapTokens,omitempty"`
	APIEndpoint      apiEndpoint      `yaml:"apiEndpoint,omitempty"`
	LocalAPIEndpoint apiEndpoint      `yaml:"localAPIEndpoint,omitempty"`
	NodeRegistration struct {
		Name      text `yaml:"name"`
		CRISocket text `yaml:"criSocket,omitempty"`
	} `yaml:"nodeRegistration"`
	Patches struct {
		Directory text `yaml:"directory"`
	} `yaml:"patches,omitempty"`
}

type bootstrapToken struct {
	Token text `yaml:"token"`
	TTL   text `yaml:"ttl,omitempty"`
}

type apiEndpoint struct {
	AdvertiseAddress text `yaml:"advertiseAddress"`
	BindPort         int  `yaml:"bindPort,omitempty"`
}

type clusterDocument struct {
	header               `yaml:",inline"`
	ClusterName          text `yaml:"clusterName,omitempty"`
	KubernetesVersion    text `yaml:"kubernetesVersion"`
	ControlPlaneEndpoint text `yaml:"controlPlaneEndpoint,omitempty"`
	CertificatesDir      text `yaml:"certificatesDir,omitempty"`
	CertValidity         text `yaml:"certificateValidityPeriod,omitempty"`
	CAValidity           text `yaml:"caCertificateValidityPeriod,omitempty"`
	KeyAlgorithm         text `yaml:"encryptionAlgorithm,omitempty"`
	ImageRepository      text `yaml:"imageRepository"`
	Networking           struct {
		DNSDomain     text `yaml:"dnsDomain,omitempty"`
		PodSubnet     text `yaml:"podSubnet,omitempty"`
		ServiceSubnet text `yaml:"serviceSubnet,omitempty"`
	} `yaml:"networking,omitempty"`
	Etcd struct {
		External *externalEtcd `yaml:"external,omitempty"`
		Local    *localEtcd    `yaml:"local,omitempty"`
	} `yaml:"etcd"`

	APIServer         component `yaml:"apiServer,omitempty"`
	ControllerManager component `yaml:"controllerManager,omitempty"`
	Scheduler         component `yaml:"scheduler,omitempty"`
	DNS               addOn     `yaml:"dns,omitempty"`
	Proxy             addOn     `yaml:"proxy,omitempty"`

	APIServerCertSANs             []text    `yaml:"apiServerCertSANs,omitempty"`
	APIServerExtraArgs            extraArgs `yaml:"apiServerExtraArgs,omitempty"`
	APIServerExtraVolumes         []mount   `yaml:"apiServerExtraVolumes,omitempty"`
	ControllerManagerExtraArgs    extraArgs `yaml:"controllerManagerExtraArgs,omitempty"`
	ControllerManagerExtraVolumes []mount   `yaml:"controllerManagerExtraVolumes,omitempty"`
	SchedulerExtraArgs            extraArgs `yaml:"schedulerExtraArgs,omitempty"`
	SchedulerExtraVolumes         []mount   `yaml:"schedulerExtraVolumes,omitempty"`

	FeatureGates map[string]bool `yaml:"featureGates,omitempty"`
}

type externalEtcd struct {
	Endpoints []text `yaml:"endpoints"`
	CAFile    text   `yaml:"caFile,omitempty"`
	CertFile  text   `yaml:"certFile,omitempty"`
	KeyFile   text   `yaml:"keyFile,omitempty"`
}

type localEtcd struct {
	DataDir text `yaml:"dataDir,omitempty"`
}

type component struct {
	CertSANs     []text    `yaml:"certSANs,omitempty"`
	ExtraArgs    extraArgs `yaml:"extraArgs,omitempty"`
	ExtraVolumes []mount   `yaml:"extraVolumes,omitempty"`
}

type mount struct {
	Name      text `yaml:"name"`
	HostPath  text `yaml:"hostPath"`
	MountPath text `yaml:"mountPath"`
	ReadOnly  bool `yaml:"readOnly,omitempty"`
	Writable  bool `yaml:"writable,omitempty"`
}

type addOn struct {
	Disabled bool `yaml:"disabled,omitempty"`
}

type kubeletDocument struct {
	header        `yaml:",inline"`
	CgroupDriver  text   `yaml:"cgroupDriver,omitempty"`
	ClusterDNS    []text `yaml:"clusterDNS,omitempty"`
	ClusterDomain text   `yaml:"clusterDomain,omitempty"`
	FailCgroupV1  *bool  `yaml:"failCgroupV1,omitempty"`
}
