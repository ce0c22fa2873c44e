package apiproxy

import (
	"cmp"
	_ "embed"
	"maps"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/staticpod"
)

var (
	proxyType   = vars.Declare(spec.NetworkVars, vars.OneOf("nginx", "haproxy"), "loadbalancer_apiserver_type", "nginx", "The program of the workers' proxy to the API servers.")
	proxyCPU    = vars.Declare(spec.NetworkVars, vars.Quantity, "loadbalancer_apiserver_cpu_requests", "25m", "The CPU request of the workers' proxy.")
	proxyMemory = vars.Declare(spec.NetworkVars, vars.Quantity, "loadbalancer_apiserver_memory_requests", "32M", "The memory request of the workers' proxy.")
	haproxyRepo = vars.Declare(spec.VersionVars, vars.ImageName, "haproxy_image_repo", "", "HAProxy's image, without its tag. The default is `library/haproxy` under `docker_image_repo`.")
	haproxyTag  = vars.Declare(spec.VersionVars, vars.ImageTag, "haproxy_image_tag", "3.2.19-alpine", "The tag of HAProxy's image.")
)

// Settings holds the proxy's settings.
type Settings struct {
	// HAProxy is its image, or empty where the proxy is nginx.
	HAProxy     string
	CPU, Memory string
}

// Configure reads the proxy's variables.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	s := spec.SetPart(c, Settings{CPU: proxyCPU.Get(r), Memory: proxyMemory.Get(r)})
	if proxyType.Get(r) == "haproxy" {
		s.HAProxy = haproxyRepo.Or(r, spec.HubRepo(r)+"/library/haproxy") + ":" + haproxyTag.Get(r)
	}
}

var (
	//go:embed nginx.conf
	nginxText string
	//go:embed haproxy.cfg
	haproxyText string
)

type configData struct {
	Upstreams        []string
	Port, HealthPort int
}

// program is one that can be the proxy. Its pod and its files have Kubespray's names, so that a takeover replaces them.
type program struct {
	pod, app, configFile string
	command              []string // nil for the image's own
	render               func(configData) []byte
	parse                func([]byte) settings.Map
	image                func(*spec.Cluster, *spec.Host) string
}

var (
	nginx = program{
		pod: "nginx-proxy", app: "kube-nginx", configFile: layout.NginxConfig, render: render.Template[configData](nginxText), parse: configSettings,
		image: func(_ *spec.Cluster, h *spec.Host) string { return h.Nginx },
	}
	haproxy = program{
		pod: "haproxy", app: "kube-haproxy", configFile: layout.HAProxyConfig, render: render.Template[configData](haproxyText), parse: haproxySettings,
		command: []string{"haproxy", "-W", "-db", "-f", layout.HAProxyConfig},
		image:   func(c *spec.Cluster, _ *spec.Host) string { return spec.Part[Settings](c).HAProxy },
	}
	programs = []program{nginx, haproxy}
)

func chosen(c *spec.Cluster) program {
	return vars.If(spec.Part[Settings](c).HAProxy != "", haproxy, nginx)
}

func (p program) manifestFile(paths layout.Paths) string {
	return path.Join(paths.Manifests, p.pod+".yml")
}

func (p program) manifest(c *spec.Cluster, h *spec.Host) *corev1.Pod {
	var probe *corev1.Probe
	if port := c.API.ProxyHealthPort; port != 0 {
		get := &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt(port)}
		if h.IP.Is6() { // the port is only on IPv4
			get.Host = "127.0.0.1"
		}
		probe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}}
	}
	s := spec.Part[Settings](c)
	pod := staticpod.Manifest(map[string]string{"k8s-app": p.app}, corev1.Container{
		Name: p.pod, Image: p.image(c, h), ImagePullPolicy: corev1.PullPolicy(c.Images.PullPolicy), Command: p.command,
		LivenessProbe: probe, ReadinessProbe: probe,
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse(cmp.Or(s.CPU, proxyCPU.Preset)), corev1.ResourceMemory: resource.MustParse(cmp.Or(s.Memory, proxyMemory.Preset)),
		}},
	})
	if p.command != nil { // the image's own user could bind no port below 1024, nor read a directory that Kubespray made
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(0))}
	}
	pod.Spec.DNSPolicy, pod.Spec.TerminationGracePeriodSeconds = corev1.DNSClusterFirstWithHostNet, new(int64(2))
	dir := path.Dir(p.configFile)
	staticpod.Mount(pod, corev1.VolumeMount{Name: "config", MountPath: dir, ReadOnly: true}, dir, nil)
	return pod
}

// configSettings parses nginx.conf, leaving out the tuning of the port that only answers health checks.
func configSettings(content []byte) settings.Map {
	m := settings.FromBlocks(settings.ParseBlocks(string(content)))
	maps.DeleteFunc(m, func(name, _ string) bool {
		return strings.HasPrefix(name, "http > ") && !strings.HasPrefix(name, "http > server > ")
	})
	return m
}

// haproxySettings returns the addresses in haproxy.cfg: those that it listens on, and its servers.
func haproxySettings(content []byte) settings.Map {
	m := settings.Map{}
	for line := range strings.Lines(string(content)) {
		switch words := strings.Fields(line); {
		case len(words) > 1 && words[0] == "bind":
			m["bind"] = strings.TrimSpace(m["bind"] + " " + words[1])
		case len(words) > 2 && words[0] == "server":
			m["server"] = strings.TrimSpace(m["server"] + " " + words[2])
		}
	}
	return m
}
