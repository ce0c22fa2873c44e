package etcd

import (
	"math"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	etcdImageRepo = vars.Declare(spec.VersionVars, vars.ImageName, "etcd_image_repo", "", "The full name of the image of stacked etcd, without its tag.")
	etcdImageTag  = vars.Declare(spec.VersionVars, vars.ImageTag, "etcd_image_tag", "", "The tag of stacked etcd's image. The default follows from `etcd_version`, which the tag must name.")
)

var (
	backupSchedule = vars.Declare(spec.BackupVars, vars.Matching("never, or a systemd calendar event such as daily or *-*-* 00/6:00", `[\w*][\w*:,./~+ -]*`), "etcd_backup_schedule", "daily",
		"The schedule on which a timer on the etcd host writes a [backup](backup.md) into `etcd_backup_prefix`. With `never` there is no timer.")
	backupsKept   = vars.Declare(spec.BackupVars, vars.Positive, "etcd_backup_schedule_count", "7", "How many scheduled etcd backups each host keeps.")
	snapshotsKept = vars.Declare(spec.BackupVars, vars.Between("a number, or -1", -1, math.MaxInt), "etcd_backup_retention_count", "5",
		"How many of the etcd snapshots that spray takes before a change are kept; -1 is all. The newest always stays.")
)

var (
	etcdMemberName = vars.Declare(spec.EtcdVars, vars.Matching("a name", `[\w.-]+`), "etcd_member_name", "",
		"The name of the host's etcd member. The default is the running member's name, or else the node's.").ReadAnywhere()
	etcdListenIP = vars.Declare(spec.EtcdVars, vars.HostAddress, "etcd_address", "", "The address on which etcd listens. The default is `ip`.")
	etcdAccessIP = vars.Declare(spec.EtcdVars, vars.HostAddress, "etcd_access_address", "",
		"The address at which clients and peers reach the etcd member. The default is `access_ip`, or else `etcd_address`.")
	etcdAltNames  = vars.Declare(spec.EtcdVars, vars.CertNames, "etcd_cert_alt_names", "", "Extra DNS names for the etcd member's certificate.")
	etcdAltIPs    = vars.Declare(spec.EtcdVars, vars.ListOf("a list of addresses", vars.AnyIP), "etcd_cert_alt_ips", "", "Extra IP addresses for the etcd member's certificate.")
	etcdHeartbeat = vars.Declare(spec.EtcdVars, vars.Positive, "etcd_heartbeat_interval", "250", "The time between etcd's heartbeats, in milliseconds.")
	etcdElection  = vars.Declare(spec.EtcdVars, vars.Between("a number up to 50000", 1, 50000), "etcd_election_timeout", "5000",
		"The election timeout of etcd, in milliseconds. It must be at least five heartbeats. Before etcd 3.5, lower it by less than half at a time, or the first member to restart can keep the others from electing a leader.")
	etcdMetricsAt = vars.Declare(spec.EtcdVars, vars.Port, "etcd_metrics_port", "",
		"The port on which etcd serves metrics over HTTP, on the member's address and on loopback.")
	etcdCorruption = vars.Declare(spec.EtcdVars, vars.Boolean, "etcd_experimental_initial_corrupt_check", "true",
		"Whether an etcd member compares its data with the other members' when it starts.")
	etcdProgress = vars.Declare(spec.EtcdVars, vars.Period, "etcd_experimental_watch_progress_notify_interval", "5s",
		"How often etcd sends a progress notification to a watch that has no events.")
	etcdExtra = vars.Declare(spec.EtcdVars, vars.MapOf("a map of setting to value", settingName, vars.Argument), "etcd_extra_vars", "",
		"Extra settings for etcd, as environment variables or as flags by name. Those that place a member in its cluster are refused.")

	etcdTuning = []vars.Binding{
		vars.Bind("ETCD_SNAPSHOT_COUNT", spec.EtcdVars, vars.Positive, "etcd_snapshot_count", "100000", ""),
		vars.Bind("ETCD_AUTO_COMPACTION_RETENTION", spec.EtcdVars, vars.Matching("hours, or a duration", `\d+|(\d+[hms])+`), "etcd_compaction_retention", "8", ""),
		vars.Bind("ETCD_QUOTA_BACKEND_BYTES", spec.EtcdVars, vars.Count, "etcd_quota_backend_bytes", "2147483648", "A value below the size of the database is refused. While this is unset, a database that needs more keeps or gets a higher quota."),
		vars.Bind("ETCD_MAX_REQUEST_BYTES", spec.EtcdVars, vars.Positive, "etcd_max_request_bytes", "1572864", ""),
		vars.Bind("ETCD_MAX_SNAPSHOTS", spec.EtcdVars, vars.Count, "etcd_max_snapshots", "", ""),
		vars.Bind("ETCD_MAX_WALS", spec.EtcdVars, vars.Count, "etcd_max_wals", "", ""),
		vars.Bind("ETCD_METRICS", spec.EtcdVars, vars.OneOf("basic", "extensive"), "etcd_metrics", "basic", ""),
		vars.Bind("ETCD_LISTEN_METRICS_URLS", spec.EtcdVars, vars.ListOf("a list of URLs", vars.WebURL), "etcd_listen_metrics_urls", "", "It takes precedence over `etcd_metrics_port`."),
		vars.Bind("ETCD_LOG_LEVEL", spec.EtcdVars, vars.OneOf("debug", "info", "warn", "error", "panic", "fatal"), "etcd_log_level", "", ""),
		vars.Bind("ETCD_CIPHER_SUITES", spec.EtcdVars, vars.CipherSuites, "etcd_tls_cipher_suites", "", ""),
	}
)

func init() {
	vars.Refused("etcd_events_cluster_enabled etcd_events_cluster_setup", "off", "spray builds no second etcd for Events",
		"set false to keep Events in the one etcd, or run another yourself and give etcd-servers-overrides in kube_kubeadm_apiserver_extra_args")
	vars.Refused("etcd_secure_client etcd_peer_client_auth", "on", "etcd always uses mutual TLS", "set true, and give your own clients a certificate of etcd's CA")
	vars.Refused("etcd_cluster_setup=on etcd_hosts etcd_access_addresses etcd_peer_addresses etcd_client_url etcd_peer_url kube_apiserver_storage_backend",
		"", "the API servers use the etcd that spray runs, on the hosts of the group etcd", "list the members in that group, and place each with etcd_address and etcd_access_address")
	vars.Refused("etcd_config_dir etcd_cert_dir kube_etcd_cacert_file kube_etcd_cert_file kube_etcd_key_file",
		"", "etcd's certificates have fixed names, in /etc/ssl/etcd/ssl", "leave it unset, and on a running cluster first move the files there with Kubespray")
}
