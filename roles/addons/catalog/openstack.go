package catalog

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// OpenStack is OpenStack's cloud controller.
var OpenStack = addons.Builtin{Publication: openStackFiles, On: func(r vars.From) bool { return spec.ExternalCloud.Get(r) == "openstack" }, Describe: openStack}

var (
	openStackFiles = addons.Publish("openstack-cloud-controller", "external_openstack_cloud_controller", spec.RawGitHubURL, openStackFits(),
		openStackDir+"cloud-controller-manager-roles.yaml", openStackDir+"cloud-controller-manager-role-bindings.yaml", openStackDir+"openstack-cloud-controller-manager-ds.yaml")
	openStackImage = addons.DeclareImage("external_openstack_cloud_controller", spec.KubeRepo, "provider-os/openstack-cloud-controller-manager")
	openStackArgs  = declare(vars.MapOf("a map of flag to value", vars.FlagName, vars.Argument),
		"external_openstack_cloud_controller_extra_args", "", "Further flags for OpenStack's cloud controller.").OnCommandLine()
	openStackCA = declare(vars.Text, "external_openstack_cacert", "",
		"A file on this machine with the CA of the OpenStack cloud. The default is $OS_CACERT of the environment.")

	cloudConf = []cloudSetting{
		cloudLogin("auth_url", "auth-url", "OS_AUTH_URL"),
		cloudLogin("username", "username", "OS_USERNAME"),
		cloudLogin("password", "password", "OS_PASSWORD"),
		cloudLogin("application_credential_id", "application-credential-id", "OS_APPLICATION_CREDENTIAL_ID"),
		cloudLogin("application_credential_name", "application-credential-name", "OS_APPLICATION_CREDENTIAL_NAME"),
		cloudLogin("application_credential_secret", "application-credential-secret", "OS_APPLICATION_CREDENTIAL_SECRET"),
		cloudLogin("region", "region", "OS_REGION_NAME"),
		cloudLogin("tenant_id", "tenant-id", "OS_TENANT_ID", "OS_PROJECT_ID"),
		cloudLogin("tenant_name", "tenant-name", "OS_TENANT_NAME", "OS_PROJECT_NAME"),
		cloudLogin("domain_name", "domain-name", "OS_USER_DOMAIN_NAME"),
		cloudLogin("domain_id", "domain-id", "OS_USER_DOMAIN_ID"),
		cloudOption("LoadBalancer", "lbaas_enabled", "enabled"),
		cloudOption("LoadBalancer", "lbaas_provider", "lb-provider"),
		cloudOption("LoadBalancer", "lbaas_method", "lb-method"),
		cloudOption("LoadBalancer", "lbaas_network_id", "network-id"),
		cloudOption("LoadBalancer", "lbaas_subnet_id", "subnet-id"),
		cloudOption("LoadBalancer", "lbaas_member_subnet_id", "member-subnet-id"),
		cloudOption("LoadBalancer", "lbaas_floating_network_id", "floating-network-id"),
		cloudOption("LoadBalancer", "lbaas_floating_subnet_id", "floating-subnet-id"),
		cloudOption("LoadBalancer", "lbaas_manage_security_groups", "manage-security-groups"),
		cloudOption("LoadBalancer", "lbaas_internal_lb", "internal-lb"),
		cloudOption("LoadBalancer", "lbaas_create_monitor", "create-monitor"),
		cloudOption("LoadBalancer", "lbaas_monitor_delay", "monitor-delay"),
		cloudOption("LoadBalancer", "lbaas_monitor_timeout", "monitor-timeout"),
		cloudOption("LoadBalancer", "lbaas_monitor_max_retries", "monitor-max-retries"),
		cloudOption("LoadBalancer", "enable_ingress_hostname", "enable-ingress-hostname"),
		cloudOption("LoadBalancer", "ingress_hostname_suffix", "ingress-hostname-suffix"),
		cloudOption("LoadBalancer", "max_shared_lb", "max-shared-lb"),
		cloudOption("Networking", "network_ipv6_disabled", "ipv6-support-disabled"),
		cloudOption("Networking", "network_internal_networks", "internal-network-name"),
		cloudOption("Networking", "network_public_networks", "public-network-name"),
		cloudOption("Metadata", "metadata_search_order", "search-order"),
	}
)

const openStackDir = "kubernetes/cloud-provider-openstack/%s/manifests/controller-manager/"

// openStackFits returns the controller's versions, which follow Kubernetes minor for minor.
func openStackFits() addons.Fits {
	fits := addons.Fits{37: "1.37.1"}
	for minor := 36; minor >= 27; minor-- {
		fits[minor] = fmt.Sprintf("1.%d.0", minor)
	}
	return fits
}

// cloudSetting is one key of cloud.conf. A list repeats the key.
type cloudSetting struct {
	*vars.Variable[[]string]
	section, key string
	environment  []string // on this machine; read where the variable is unset
}

var cloudValues = vars.Kind[[]string]{Name: "text, or a list", Parse: func(v vars.Value) ([]string, error) {
	if v.IsList() {
		return vars.ListOf("a list", vars.Text).Parse(v)
	}
	one, err := vars.Password.Parse(v)
	return []string{one}, err
}}

func cloudOption(section, name, key string) cloudSetting {
	help := "Sets `" + key + "` in `[" + section + "]` of OpenStack's `cloud.conf`."
	return cloudSetting{declare(cloudValues, "external_openstack_"+name, "", help), section, key, nil}
}

func cloudLogin(name, key string, environment ...string) cloudSetting {
	s := cloudOption("Global", name, key)
	s.environment, s.Help, s.Secret = environment, s.Help+" The default is $"+environment[0]+" of the environment.", key == "password" || strings.HasSuffix(key, "secret")
	return s
}

// readCloudSettings returns the values of cloud.conf, by key. The environment is the operator's own, so it
// fills in only the kind of login that the inventory has chosen, and no password beside an application credential.
func readCloudSettings(r *spec.Reader) map[string][]string {
	const id, name, credential = "application-credential-id", "application-credential-name", "application-credential-secret"
	all, fromEnvironment := map[string][]string{}, map[string][]string{}
	for _, s := range cloudConf {
		all[s.key] = s.Get(r)
		for _, variable := range s.environment {
			if given := os.Getenv(variable); fromEnvironment[s.key] == nil && given != "" {
				fromEnvironment[s.key] = []string{given}
			}
		}
	}
	drop := func(keys ...string) {
		maps.DeleteFunc(fromEnvironment, func(key string, _ []string) bool { return slices.Contains(keys, key) })
	}
	hasCredential := all[id] != nil || all[name] != nil || all[credential] != nil
	switch {
	case !hasCredential && (all["password"] != nil || fromEnvironment[credential] == nil):
		drop(id, name, credential)
	case all[id] != nil || all[name] == nil && fromEnvironment[id] != nil:
		drop("password", "username", name)
	default: // Keystone finds a credential's name among those of its user
		drop("password", id)
	}
	for key, values := range fromEnvironment {
		if all[key] == nil {
			all[key] = values
		}
	}
	return all
}

// cloudConfig returns the files of the controller's Secret, or nil if it has no way to log in.
func cloudConfig(r *spec.Reader) map[string][]byte {
	var conf strings.Builder
	files, has, section := map[string][]byte{}, map[string]bool{}, "Global"
	conf.WriteString("[Global]\n")
	if name := openStackCA.Or(r, os.Getenv("OS_CACERT")); name != "" {
		ca, err := os.ReadFile(r.Source.LocalPath(name))
		if err != nil {
			r.RefuseRun(err.Error(), "give a file on this machine", openStackCA)
		}
		files["ca.pem"] = ca
		conf.WriteString("ca-file=\"/etc/config/ca.pem\"\n")
	}
	all := readCloudSettings(r)
	for _, s := range cloudConf {
		for _, v := range all[s.key] {
			if s.Secret {
				r.Hide(v)
			}
			if s.key == "domain-id" && has["domain-name"] { // Keystone takes only one
				continue
			}
			if has[s.key] = true; s.section != section {
				section = s.section
				fmt.Fprintf(&conf, "\n[%s]\n", section)
			}
			fmt.Fprintf(&conf, "%s=\"%s\"\n", s.key, strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(v))
		}
	}
	if !has["auth-url"] || !has["password"] && !has["application-credential-secret"] {
		return nil
	}
	files["cloud.conf"] = []byte(conf.String())
	return files
}

func openStack(r *spec.Reader, c *spec.Cluster, v release.Version) (addon.Addon, bool) {
	const name, secret = "openstack-cloud-controller-manager", "external-openstack-cloud-config"
	image, args, files, d := openStackImage.Get(r, v.String()), openStackArgs.Get(r), cloudConfig(r), spec.ExternalCloud
	const noLogin, logIn = "needs a login for OpenStack", "source your openrc, or set external_openstack_auth_url and the credentials"
	switch {
	case spec.CloudProvider.Get(r) != "external":
		r.Warn("has no effect unless cloud_provider is external", "set both, or neither", d)
		return addon.Addon{}, false
	case files == nil && r.Seen.Live == nil: // a new cluster's nodes would stay tainted
		r.RefuseRun(noLogin, logIn, d)
	case files == nil:
		r.Warn(noLogin+", so this run leaves the cloud controller as it is", logIn, d)
	}

	return addon.Addon{Namespace: "kube-system", Early: true, RollOnConfig: true, Signs: []string{name}, Adjust: func(o *addon.Objects) {
		addon.Put(o, addon.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "kube-system", Name: secret}, corev1.Secret{Data: files})
		o.Pod(name, func(pod *corev1.PodSpec) {
			pod.NodeSelector, pod.Affinity = map[string]string{"node-role.kubernetes.io/control-plane": ""}, nil
			pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
			for _, volume := range pod.Volumes {
				if volume.Secret != nil {
					volume.Secret.SecretName = secret
				}
			}
		})
		o.Container(name, name, func(container *corev1.Container) {
			container.Image = image
			// It names load balancers after the cluster, so two clusters in one project must differ.
			addon.SetFlag(container, "cluster-name", c.Name)
			for _, flag := range slices.Sorted(maps.Keys(args)) {
				addon.SetFlag(container, flag, args[flag])
			}
		})
	}}, files != nil
}
