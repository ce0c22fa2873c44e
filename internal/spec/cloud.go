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
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
)

// Cloud is the cloud provider of the kubelets and the control plane.
type Cloud struct {
	// Provider is empty, external or openstack.
	Provider string
	// Fault says why the hosts cannot be given the provider's files. Commands that change nothing work without them.
	Fault error

	config, ca []byte
}

const (
	cloudConfigName = "cloud_config"
	cloudCAName     = "openstack-cacert.pem"
	useExternal     = "set external, and run that cloud's controller manager"
)

// Files returns what the provider reads on a host.
func (c Cloud) Files(p layout.Paths) []File {
	if c.config == nil {
		return nil
	}
	config := File{Path: path.Join(p.Config, cloudConfigName), Content: c.config, Secret: true}
	if c.ca == nil {
		return []File{config}
	}
	ca := File{Path: path.Join(p.Config, cloudCAName), Content: c.ca}
	config.Content = slices.Concat(c.config, []byte(cloudLine("ca-file", ca.Path))) // [Global] comes last
	return []File{ca, config}
}

// Args returns the flags that give a component the in-tree provider, if there is one.
func (c Cloud) Args(p layout.Paths) []release.Flag {
	if c.config == nil {
		return nil
	}
	return []release.Flag{{Name: "cloud-provider", Value: c.Provider}, {Name: "cloud-config", Value: path.Join(p.Config, cloudConfigName)}}
}

// CloudFileNames are the base names of the files that Cloud.Files puts in the configuration directory.
var CloudFileNames = []string{cloudConfigName, cloudCAName}

func (r *Reader) cloud(c *Cluster) Cloud {
	provider := CloudProvider.Get(r)
	switch inTree := r.KnowsVersion() && slices.Contains(c.Release.CloudProviders, provider); {
	case provider == "" || provider == "external":
		return Cloud{Provider: provider}
	case inTree && provider == "openstack":
		return r.inTreeOpenStack()
	case inTree:
		r.RefuseRun(fmt.Sprintf("spray does not configure the in-tree %s provider, so it refuses to change this cluster", provider), useExternal, CloudProvider)
	default:
		r.Refuse(fmt.Sprintf("Kubernetes %s has no in-tree provider %q", c.Release.Kubernetes.Line(), provider),
			useExternal+vars.If(r.KnowsVersion(), "", "; or set kube_version, if the cluster is older"), CloudProvider)
	}
	return Cloud{}
}

func (r *Reader) inTreeOpenStack() Cloud {
	values := map[string]string{}
	for _, s := range openStackLogin {
		for _, name := range s.environment {
			values[s.key] = cmp.Or(values[s.key], os.Getenv(name))
		}
		values[s.key] = s.variable.Or(r, values[s.key])
		if strings.ContainsFunc(values[s.key], unicode.IsControl) {
			r.Refuse(s.environment[0]+" holds a line break or another control character", "correct it", CloudProvider)
		}
	}
	r.Hide(values["password"])
	// Keystone takes only one of each of these.
	if values["trust-id"] != "" {
		values["tenant-id"], values["tenant-name"] = "", ""
	}
	if values["domain-name"] != "" {
		values["domain-id"] = ""
	}

	var config strings.Builder
	section := func(name string, bindings []vars.Binding) {
		config.WriteString("[" + name + "]\n")
		set := vars.Bound(r, bindings)
		if crossZoneVolumes.Get(r) {
			set["ignore-volume-az"] = cmp.Or(set["ignore-volume-az"], "true")
		}
		for _, b := range bindings {
			config.WriteString(cloudLine(b.Target, set[b.Target]))
		}
		config.WriteString("\n")
	}
	section("BlockStorage", openStackStorage)
	if openStackLBEnabled.Get(r) {
		section("LoadBalancer", openStackLB)
	}
	config.WriteString("[Global]\n")
	var lacking []string
	for _, s := range openStackLogin {
		config.WriteString(cloudLine(s.key, values[s.key]))
		scoped := s.key == "tenant-id" && values["tenant-name"]+values["trust-id"] != ""
		if s.needed && values[s.key] == "" && !scoped && !r.Doubts(s.variable) {
			lacking = append(lacking, s.environment[0])
		}
	}

	cloud := Cloud{Provider: "openstack", config: []byte(config.String()), ca: r.openStackCA()}
	if len(lacking) > 0 {
		cause, fix := "openstack lacks "+strings.Join(lacking, ", ")+", without which spray changes no host", "source the project's openrc file, or set the openstack_* variables"
		r.Warn(cause, fix, CloudProvider)
		cloud.Fault = &vars.Error{Problems: []vars.Problem{r.At(CloudProvider, cause, fix)}}
	}
	return cloud
}

// openStackCA returns OpenStack's CA, given as a file on this machine or as a certificate in base64.
func (r *Reader) openStackCA() []byte {
	given, name := openStackCACert.Get(r), os.Getenv("OS_CACERT")
	if given != "" {
		name = r.Source.LocalPath(given)
	}
	if name == "" {
		return nil
	}
	content, _ := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(given), ""))
	_, err := pki.Leaf(content)
	if err != nil {
		if content, err = r.Source.ReadFile(name); err == nil {
			_, err = pki.Leaf(content)
		}
	}
	if err != nil {
		r.Refuse("OpenStack's CA cannot be read: "+err.Error(), "name a PEM file on this machine in OS_CACERT or openstack_cacert", openStackCACert, CloudProvider)
	}
	return content
}

// cloudLine returns a line of cloud_config, quoted as in git's configuration, or "" for an empty value.
func cloudLine(key, value string) string {
	if value == "" {
		return ""
	}
	return key + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + "\"\n"
}
