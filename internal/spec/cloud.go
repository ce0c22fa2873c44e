package spec

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
)

// Cloud is the cloud provider of the kubelets and the control plane.
type Cloud struct {
	// Provider is empty, external or openstack.
	Provider string
	// Fault says why the hosts cannot be given the provider's files. Commands that change nothing work without them.
	Fault error

	config, authority []byte
}

const (
	cloudConfigName    = "cloud_config"
	cloudAuthorityName = "openstack-cacert.pem"
	useExternal        = "set external, and run that cloud's controller manager"
)

// Files returns what the provider reads on a host.
func (c Cloud) Files(p layout.Paths) []File {
	if c.config == nil {
		return nil
	}
	config := File{Path: path.Join(p.Config, cloudConfigName), Content: c.config, Secret: true}
	if c.authority == nil {
		return []File{config}
	}
	authority := File{Path: path.Join(p.Config, cloudAuthorityName), Content: c.authority}
	config.Content = slices.Concat(c.config, []byte(cloudLine("ca-file", authority.Path))) // [Global] comes last
	return []File{authority, config}
}

// CloudFileNames are those of Files, in the configuration directory.
var CloudFileNames = []string{cloudConfigName, cloudAuthorityName}

func (r *reader) cloud(c *Cluster) Cloud {
	provider := cloudProvider.get(r)
	switch inTree := r.knowsVersion() && slices.Contains(c.Release.CloudProviders, provider); {
	case provider == "" || provider == "external":
		return Cloud{Provider: provider}
	case inTree && provider == "openstack":
		return r.inTreeOpenStack()
	case inTree:
		r.refuseRun(fmt.Sprintf("spray does not configure the in-tree %s provider, so it refuses to change this cluster", provider), useExternal, cloudProvider.declaration)
	default:
		r.refuse(fmt.Sprintf("Kubernetes %s has no in-tree provider %q", c.Release.Kubernetes.Line(), provider),
			useExternal+choose(r.knowsVersion(), "", "; or set kube_version, if the cluster is older"), cloudProvider.declaration)
	}
	return Cloud{}
}

// addTo gives a component the in-tree provider. Its own extra arguments beat these.
func (c Cloud) addTo(s Component, p layout.Paths) Component {
	for _, f := range c.Files(p) {
		s.Args["cloud-provider"], s.Args["cloud-config"] = c.Provider, path.Join(p.Config, cloudConfigName)
		s.Files = append(s.Files, f)
		s.Volumes = append(s.Volumes, Volume{choose(f.Secret, "cloud-config", "openstackcacert"), f.Path, f.Path, true})
	}
	return s
}

func (r *reader) inTreeOpenStack() Cloud {
	values := map[string]string{}
	for _, s := range openStackLogin {
		for _, name := range s.environment {
			values[s.key] = cmp.Or(values[s.key], os.Getenv(name))
		}
		values[s.key] = s.variable.or(r, values[s.key])
		if strings.ContainsFunc(values[s.key], unicode.IsControl) {
			r.refuse(s.environment[0]+" holds a line break or another control character", "correct it", cloudProvider.declaration)
		}
	}
	r.hide(values["password"])
	// Keystone takes only one of each of these.
	if values["trust-id"] != "" {
		values["tenant-id"], values["tenant-name"] = "", ""
	}
	if values["domain-name"] != "" {
		values["domain-id"] = ""
	}

	var config strings.Builder
	section := func(name string, bindings []binding) {
		config.WriteString("[" + name + "]\n")
		set := bound(r, bindings)
		for _, b := range bindings {
			config.WriteString(cloudLine(b.target, set[b.target]))
		}
		config.WriteString("\n")
	}
	section("BlockStorage", openStackStorage)
	if openStackBalancers.get(r) {
		section("LoadBalancer", openStackBalancer)
	}
	config.WriteString("[Global]\n")
	var lacking []string
	for _, s := range openStackLogin {
		config.WriteString(cloudLine(s.key, values[s.key]))
		scoped := s.key == "tenant-id" && values["tenant-name"]+values["trust-id"] != ""
		if s.needed && values[s.key] == "" && !scoped && !r.doubted[s.variable.declaration] {
			lacking = append(lacking, s.environment[0])
		}
	}

	cloud := Cloud{Provider: "openstack", config: []byte(config.String()), authority: r.openStackAuthority()}
	if len(lacking) > 0 {
		cause, fix := "openstack lacks "+strings.Join(lacking, ", ")+", without which spray changes no host", "source the project's openrc file, or set the openstack_* variables"
		r.warn(cause, fix, cloudProvider.declaration)
		found := r.setting(cloudProvider.declaration)
		cloud.Fault = &Error{[]Problem{{Origin: found.origin, Variable: found.name, Cause: cause, Fix: fix}}}
	}
	return cloud
}

// openStackAuthority takes a file on this machine, or a certificate in base64.
func (r *reader) openStackAuthority() []byte {
	given, name := openStackCACert.get(r), os.Getenv("OS_CACERT")
	if given != "" {
		name = r.source.localPath(given)
	}
	if name == "" {
		return nil
	}
	content, _ := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(given), ""))
	_, err := pki.Leaf(content)
	if err != nil {
		if content, err = os.ReadFile(name); err == nil {
			_, err = pki.Leaf(content)
		}
	}
	if err != nil {
		r.refuse("OpenStack's authority cannot be read: "+err.Error(), "name a PEM file on this machine in OS_CACERT or openstack_cacert", openStackCACert.declaration, cloudProvider.declaration)
	}
	return content
}

// cloudLine quotes in the manner of git's configuration. It leaves an empty value out.
func cloudLine(key, value string) string {
	if value == "" {
		return ""
	}
	return key + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + "\"\n"
}
