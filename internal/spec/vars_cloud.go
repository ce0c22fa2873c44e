package spec

import (
	"strings"

	"github.com/spray/spray/internal/vars"
)

// CloudProvider chooses the cloud provider of the kubelets and the control plane.
var CloudProvider = vars.Declare(ControlVars, vars.Word, "cloud_provider", "",
	"The cloud provider. `external` leaves nodes for your cloud controller manager to initialise. `openstack`, up to 1.25, "+
		"takes the `openstack_*` variables. Other in-tree providers are refused.")

// loginSetting is a key of cloud_config that the environment gives while its variable is unset.
type loginSetting struct {
	key         string
	variable    *vars.Variable[string]
	environment []string
	needed      bool
}

func fromEnvironment(key, name, environment string, needed bool) loginSetting {
	names := strings.Fields(environment)
	v := vars.Declare(ControlVars, vars.Password, name, "",
		"Sets `"+key+"` in OpenStack's `cloud_config`. The default is `$"+strings.Join(names, "`, else `$")+"`.")
	v.Secret = key == "password"
	return loginSetting{key, v, names, needed}
}

var (
	openStackLogin = []loginSetting{
		fromEnvironment("auth-url", "openstack_auth_url", "OS_AUTH_URL", true),
		fromEnvironment("username", "openstack_username", "OS_USERNAME", true),
		fromEnvironment("password", "openstack_password", "OS_PASSWORD", true),
		fromEnvironment("region", "openstack_region", "OS_REGION_NAME", true),
		fromEnvironment("tenant-id", "openstack_tenant_id", "OS_TENANT_ID OS_PROJECT_ID", true),
		fromEnvironment("tenant-name", "openstack_tenant_name", "OS_TENANT_NAME OS_PROJECT_NAME", false),
		fromEnvironment("trust-id", "openstack_trust_id", "OS_TRUST_ID", false),
		fromEnvironment("domain-name", "openstack_domain_name", "OS_USER_DOMAIN_NAME", false),
		fromEnvironment("domain-id", "openstack_domain_id", "OS_USER_DOMAIN_ID", false),
	}
	openStackCACert = vars.Declare(ControlVars, vars.Verbatim, "openstack_cacert", "",
		"OpenStack's CA, as a PEM file on this machine or its content in base64. The default is `$OS_CACERT`.")

	openStackStorage = []vars.Binding{
		vars.Bind("bs-version", ControlVars, vars.OneOf("auto", "v1", "v2", "v3"), "openstack_blockstorage_version", "", ""),
		vars.Bind("ignore-volume-az", ControlVars, vars.Boolean, "openstack_blockstorage_ignore_volume_az", "", ""),
		VolumeAttachLimit,
	}
	// VolumeAttachLimit is read by the in-tree provider and by Cinder's driver.
	VolumeAttachLimit = vars.Bind("node-volume-attach-limit", ControlVars, vars.Positive, "node_volume_attach_limit", "", "That is how many OpenStack volumes a node can have.")
	crossZoneVolumes  = vars.Declare(ControlVars, vars.Boolean, "volume_cross_zone_attachment", "false",
		"The default of `openstack_blockstorage_ignore_volume_az` and of `cinder_csi_ignore_volume_az`.")

	openStackLBEnabled = vars.Declare(ControlVars, vars.Boolean, "openstack_lbaas_enabled", "false",
		"Give Services OpenStack load balancers, with the `openstack_lbaas_*` settings.")
	openStackLB = []vars.Binding{
		vars.Bind("subnet-id", ControlVars, vars.Text, "openstack_lbaas_subnet_id", "", ""),
		vars.Bind("floating-network-id", ControlVars, vars.Text, "openstack_lbaas_floating_network_id", "", ""),
		vars.Bind("use-octavia", ControlVars, vars.Boolean, "openstack_lbaas_use_octavia", "", ""),
		vars.Bind("lb-method", ControlVars, vars.Word, "openstack_lbaas_method", "", ""),
		vars.Bind("lb-provider", ControlVars, vars.Word, "openstack_lbaas_provider", "", ""),
		vars.Bind("create-monitor", ControlVars, vars.Boolean, "openstack_lbaas_create_monitor", "true", ""),
		vars.Bind("monitor-delay", ControlVars, vars.Period, "openstack_lbaas_monitor_delay", "1m0s", ""),
		vars.Bind("monitor-timeout", ControlVars, vars.Period, "openstack_lbaas_monitor_timeout", "30s", ""),
		vars.Bind("monitor-max-retries", ControlVars, vars.Count, "openstack_lbaas_monitor_max_retries", "3", ""),
	}
)

// ExternalCloud chooses the cloud controller manager that is installed as an add-on.
var ExternalCloud = vars.Declare(AddonVars, vars.Word, "external_cloud_provider", "",
	"The cloud whose controller manager runs. spray installs that of `openstack`; any other is yours to install.")
