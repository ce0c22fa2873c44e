package spec

import "github.com/spray/spray/internal/vars"

var (
	clusterName = vars.Declare(NetworkVars, vars.Matching("a name", `[\w.-]+`), "cluster_name", "cluster.local", "Fixed once the cluster exists.")
	dnsDomain   = vars.Declare(NetworkVars, vars.DNSName, "dns_domain", "{{ cluster_name }}", "Fixed once the cluster exists.")

	APIPort          = vars.Declare(NetworkVars, vars.Port, "kube_apiserver_port", "6443", "Fixed once the cluster exists.")
	apiServiceIP     = vars.Declare(NetworkVars, vars.IPv4, "kube_apiserver_ip", "", "Always the first address of the service range; another is refused.")
	apiNames         = vars.Declare(NetworkVars, vars.CertNames, "supplementary_addresses_in_ssl_keys", "", "More names for the API servers' certificates. Those of all control planes are joined.")
	LoadBalancer     = vars.Declare(NetworkVars, endpoint, "loadbalancer_apiserver", "", "An external load balancer in front of the API servers.")
	loadBalancerName = vars.Declare(NetworkVars, vars.NameOrIP, "apiserver_loadbalancer_domain_name", "", "The load balancer's name; else its address.")
	localProxy       = vars.Declare(NetworkVars, vars.Boolean, "loadbalancer_apiserver_localhost", "", "Run nginx on each worker as its way to the API servers. On unless there is a load balancer.")
	localPort        = vars.Declare(NetworkVars, vars.Port, "loadbalancer_apiserver_port nginx_kube_apiserver_port", "{{ kube_apiserver_port }}", "nginx listens on the API servers' port; another value warns.")
	localHealth      = vars.Declare(NetworkVars, vars.OptionalPort, "loadbalancer_apiserver_healthcheck_port", "", "Where nginx answers `/healthz`; else nowhere.")
)

var (
	startTimeout = vars.Declare(RolloutVars, vars.Timeout, "kubeadm_init_timeout", "300s", "The longest wait for any one service to come up.")
	serial       = vars.Declare(RolloutVars, vars.Share, "serial", "20%", "How many workers change at a time, after a first one alone.")

	drainNodes        = vars.Declare(RolloutVars, vars.Boolean, "drain_nodes", "true", "false only cordons.")
	drainGrace        = vars.Declare(RolloutVars, vars.GracePeriod, "drain_grace_period", "300", "Time for a pod to stop.")
	drainTimeout      = vars.Declare(RolloutVars, vars.Timeout, "drain_timeout", "360s", "Time for one attempt at a drain.")
	drainSelector     = vars.Declare(RolloutVars, vars.Selector, "drain_pod_selector", "", "Evict only these pods.")
	drainRetries      = vars.Declare(RolloutVars, vars.Count, "drain_retries", "3", "Further attempts.")
	drainRetryDelay   = vars.Declare(RolloutVars, vars.Duration, "drain_retry_delay_seconds", "10", "Time between attempts.")
	fallbackEnabled   = vars.Declare(RolloutVars, vars.Boolean, "drain_fallback_enabled", "false", "Delete the pods that eviction could not move, whatever their disruption budgets say.")
	fallbackGrace     = vars.Declare(RolloutVars, vars.GracePeriod, "drain_fallback_grace_period", "300", "As above, for the fallback.")
	fallbackTimeout   = vars.Declare(RolloutVars, vars.Timeout, "drain_fallback_timeout", "360s", "As above, for the fallback.")
	fallbackRetries   = vars.Declare(RolloutVars, vars.Count, "drain_fallback_retries", "0", "As above, for the fallback.")
	uncordonOnFailure = vars.Declare(RolloutVars, vars.Boolean, "upgrade_node_uncordon_after_drain_failure", "true", "Uncordon a node whose drain failed.")
	failOnFailure     = vars.Declare(RolloutVars, vars.Boolean, "upgrade_node_fail_if_drain_fails", "true", "false changes the node all the same.")
	alwaysCordon      = vars.Declare(RolloutVars, vars.Boolean, "upgrade_node_always_cordon", "false", "Also drain nodes that are not Ready or not schedulable.")
	confirmBefore     = vars.Declare(RolloutVars, vars.Boolean, "upgrade_node_confirm", "false", "Ask before each node of an upgrade.")
	pauseBefore       = vars.Declare(RolloutVars, vars.Duration, "upgrade_node_pause_seconds", "0", "Else wait this long.")
	confirmAfter      = vars.Declare(RolloutVars, vars.Boolean, "upgrade_node_post_upgrade_confirm", "false", "Ask before each uncordon.")
	pauseAfter        = vars.Declare(RolloutVars, vars.Duration, "upgrade_node_post_upgrade_pause_seconds", "0", "Else wait this long.")
)

var (
	removeNodes       = vars.Declare(removalVars, vars.Words, "node", "", "The hosts to remove, as a pattern.")
	resetNodes        = vars.Declare(removalVars, vars.Boolean, "reset_nodes", "true", "false leaves removed machines untouched.")
	ungracefulRemoval = vars.Declare(removalVars, vars.Boolean, "allow_ungraceful_removal", "false", "Remove a node whose drain fails.")
	skipConfirmation  = vars.Declare(removalVars, vars.Boolean, "skip_confirmation", "false", "Answers for `remove-node`.")
	confirmDelete     = vars.Declare(removalVars, vars.Boolean, "delete_nodes_confirmation", "false", "Answers for `remove-node`.")
	confirmReset      = vars.Declare(removalVars, vars.Boolean, "reset_confirmation", "false", "Answers for `reset`.")
)
