package spec

import "strings"

var cloudProvider = declare(controlVars, word, "cloud_provider", "",
	"`external` leaves nodes for a cloud controller manager of yours to initialise. `openstack`, up to 1.25, takes the variables below. Other in-tree providers are refused.")

// loginSetting is a key of cloud_config that the environment gives while its variable is unset.
type loginSetting struct {
	key         string
	variable    *variable[string]
	environment []string
	needed      bool
}

func fromEnvironment(key, name, environment string, needed bool) loginSetting {
	names := strings.Fields(environment)
	v := declare(controlVars, password, name, "", "Else `$"+strings.Join(names, "`, else `$")+"`.")
	v.secret = key == "password"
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
	openStackCACert = declare(controlVars, verbatim, "openstack_cacert", "", "A PEM file on this machine, or its content in base64. Else `$OS_CACERT`.")

	openStackStorage = []binding{
		bind("bs-version", controlVars, oneOf("auto", "v1", "v2", "v3"), "openstack_blockstorage_version", "", ""),
		bind("ignore-volume-az", controlVars, boolean, "openstack_blockstorage_ignore_volume_az", "", ""),
		bind("node-volume-attach-limit", controlVars, positive, "node_volume_attach_limit", "", ""),
	}

	openStackBalancers = declare(controlVars, boolean, "openstack_lbaas_enabled", "false", "Give Services balancers, with the settings below.")
	openStackBalancer  = []binding{
		bind("subnet-id", controlVars, text, "openstack_lbaas_subnet_id", "", ""),
		bind("floating-network-id", controlVars, text, "openstack_lbaas_floating_network_id", "", ""),
		bind("use-octavia", controlVars, boolean, "openstack_lbaas_use_octavia", "", ""),
		bind("lb-method", controlVars, word, "openstack_lbaas_method", "", ""),
		bind("lb-provider", controlVars, word, "openstack_lbaas_provider", "", ""),
		bind("create-monitor", controlVars, boolean, "openstack_lbaas_create_monitor", "true", ""),
		bind("monitor-delay", controlVars, period, "openstack_lbaas_monitor_delay", "1m0s", ""),
		bind("monitor-timeout", controlVars, period, "openstack_lbaas_monitor_timeout", "30s", ""),
		bind("monitor-max-retries", controlVars, count, "openstack_lbaas_monitor_max_retries", "3", ""),
	}
)
