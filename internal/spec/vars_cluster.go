package spec

import "github.com/spray/spray/internal/vars"

// The cluster's name, and the ways to its API.
var (
	clusterName = vars.Declare(NetworkVars, vars.Matching("a name", `[\w.-]+`), "cluster_name", "cluster.local",
		"The cluster's name. Fixed once the cluster exists.")
	dnsDomain = vars.Declare(NetworkVars, vars.DNSName, "dns_domain", "{{ cluster_name }}",
		"The cluster's DNS domain. Fixed once the cluster exists.")

	APIPort      = vars.Declare(NetworkVars, vars.Port, "kube_apiserver_port", "6443", "The API servers' port. Fixed once the cluster exists.")
	apiServiceIP = vars.Declare(NetworkVars, vars.IP, "kube_apiserver_ip", "",
		"The API's Service address. It is always the first of the service range; another is refused.")
	apiNames         = vars.Declare(NetworkVars, vars.CertNames, "supplementary_addresses_in_ssl_keys", "", "More names for the API servers' certificates. Those of all control planes are joined.")
	LoadBalancer     = vars.Declare(NetworkVars, endpoint, "loadbalancer_apiserver", "", "An external load balancer in front of the API servers.")
	loadBalancerName = vars.Declare(NetworkVars, vars.NameOrIP, "apiserver_loadbalancer_domain_name", "",
		"The external load balancer's name. The default is its address.")
	localProxy = vars.Declare(NetworkVars, vars.Boolean, "loadbalancer_apiserver_localhost", "",
		"Run a proxy on each worker as its way to the API servers. It is on unless there is a load balancer. With neither, all nodes use the first control plane.")
	localPort = vars.Declare(NetworkVars, vars.Port, "loadbalancer_apiserver_port nginx_kube_apiserver_port", "{{ kube_apiserver_port }}",
		"The port of the workers' proxy. It is always the API servers' port; another value warns.")
	localHealth = vars.Declare(NetworkVars, vars.OptionalPort, "loadbalancer_apiserver_healthcheck_port", "",
		"The port on which the workers' proxy answers `/healthz`. The default is none.")
)

var (
	startTimeout = vars.Declare(RolloutVars, vars.Timeout, "kubeadm_init_timeout", "300s", "The longest wait for any one service to come up.")
	serial       = vars.Declare(RolloutVars, vars.Share, "serial", "20%", "How many workers change at a time, after a first one alone.")

	drainNodes      = vars.Declare(RolloutVars, vars.Boolean, "drain_nodes", "true", "Drain a node before it changes; false only cordons it.")
	drainGrace      = vars.Declare(RolloutVars, vars.GracePeriod, "drain_grace_period", "300", "The time that a drain gives a pod to stop.")
	drainTimeout    = vars.Declare(RolloutVars, vars.Timeout, "drain_timeout", "360s", "The time for one attempt at a drain.")
	drainSelector   = vars.Declare(RolloutVars, vars.Selector, "drain_pod_selector", "", "A drain evicts only the pods that match this.")
	drainRetries    = vars.Declare(RolloutVars, vars.Count, "drain_retries", "3", "How often a failed drain is tried again.")
	drainRetryDelay = vars.Declare(RolloutVars, vars.Duration, "drain_retry_delay_seconds", "10", "The time between attempts at a drain.")
	fallbackEnabled = vars.Declare(RolloutVars, vars.Boolean, "drain_fallback_enabled", "false", "Delete the pods that eviction could not move, whatever their disruption budgets say.")
	fallbackGrace   = vars.Declare(RolloutVars, vars.GracePeriod, "drain_fallback_grace_period", "300",
		"The time that a drain's fallback gives a pod to stop.")
	fallbackTimeout = vars.Declare(RolloutVars, vars.Timeout, "drain_fallback_timeout", "360s",
		"The time for one attempt at a drain's fallback.")
	fallbackRetries   = vars.Declare(RolloutVars, vars.Count, "drain_fallback_retries", "0", "How often a drain's fallback is tried again.")
	uncordonOnFailure = vars.Declare(RolloutVars, vars.Boolean, "upgrade_node_uncordon_after_drain_failure", "true", "Uncordon a node whose drain failed.")
	failOnFailure     = vars.Declare(RolloutVars, vars.Boolean, "upgrade_node_fail_if_drain_fails", "true",
		"Stop if a drain fails; false changes the node all the same.")
	alwaysCordon  = vars.Declare(RolloutVars, vars.Boolean, "upgrade_node_always_cordon", "false", "Also drain nodes that are not Ready or not schedulable.")
	confirmBefore = vars.Declare(RolloutVars, vars.Boolean, "upgrade_node_confirm", "false", "Ask before each node of an upgrade.")
	pauseBefore   = vars.Declare(RolloutVars, vars.Duration, "upgrade_node_pause_seconds", "0",
		"The pause before each node of an upgrade, unless `upgrade_node_confirm` is on.")
	confirmAfter = vars.Declare(RolloutVars, vars.Boolean, "upgrade_node_post_upgrade_confirm", "false", "Ask before each uncordon.")
	pauseAfter   = vars.Declare(RolloutVars, vars.Duration, "upgrade_node_post_upgrade_pause_seconds", "0",
		"The pause before each uncordon, unless `upgrade_node_post_upgrade_confirm` is on.")
)

var (
	removeNodes = vars.Declare(removalVars, vars.Words, "node", "", "The hosts to remove, as a pattern.")
	resetNodes  = vars.Declare(removalVars, vars.Boolean, "reset_nodes", "true",
		"Wipe the machines that are removed; false leaves them untouched.")
	ungracefulRemoval = vars.Declare(removalVars, vars.Boolean, "allow_ungraceful_removal", "false", "Remove a node whose drain fails.")
	skipConfirmation  = vars.Declare(removalVars, vars.Boolean, "skip_confirmation", "false", "`remove-node` does not ask for confirmation.")
	confirmDelete     = vars.Declare(removalVars, vars.Boolean, "delete_nodes_confirmation", "false", "Confirms `remove-node` beforehand.")
	confirmReset      = vars.Declare(removalVars, vars.Boolean, "reset_confirmation", "false", "Confirms `reset` beforehand.")
)
