package controlplane

import (
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	auditEnabled = vars.Declare(spec.ControlVars, vars.Boolean, "kubernetes_audit", "true",
		"Have the API server keep an audit log. While this is unset the log has only metadata; set to true, it also has the bodies of most writes."+spec.SafeHelp)
	auditRules = vars.Declare(spec.ControlVars, auditRuleList, "audit_policy_custom_rules", "",
		"The rules of the audit policy. spray's own never log the content of a Secret, a ConfigMap or a token, and leave out probes, Events and Leases.")
	auditPolicy = vars.Declare(spec.ControlVars, vars.AbsolutePath, "audit_policy_file", "{{ kube_config_dir }}/audit-policy/apiserver-audit-policy.yaml",
		"The file on the control planes to which the audit policy is written.")
	auditLog = vars.Declare(spec.ControlVars, vars.Matching("an absolute path, or -", `-|/[^/]+/.*[^/]`), "audit_log_path", "/var/log/audit/kube-apiserver-audit.log",
		"The path of the audit log inside the API server's pod; `-` is standard output.")
	auditFlags = []vars.Binding{
		vars.Bind("audit-log-maxage", spec.ControlVars, vars.Count, "audit_log_maxage", "30", "Old audit logs are kept for this many days."),
		vars.Bind("audit-log-maxbackup", spec.ControlVars, vars.Count, "audit_log_maxbackups", "10", ""),
		vars.Bind("audit-log-maxsize", spec.ControlVars, vars.Count, "audit_log_maxsize", "100", "The audit log is rotated at this many megabytes."),
	}

	auditWebhook     = vars.Declare(spec.ControlVars, vars.Boolean, "kubernetes_audit_webhook", "false", "Have the API server send audit events to `audit_webhook_server_url`.")
	auditWebhookURL  = vars.Declare(spec.ControlVars, vars.WebURL, "audit_webhook_server_url", "", "The URL to which audit events are sent.")
	auditWebhookMore = vars.Declare(spec.ControlVars, vars.AnyMap, "audit_webhook_server_extra_args", "",
		"More fields of the cluster in the audit webhook's kubeconfig, such as `certificate-authority-data`.")
	auditWebhookFile = vars.Declare(spec.ControlVars, vars.AbsolutePath, "audit_webhook_config_file", "{{ kube_config_dir }}/audit-policy/apiserver-audit-webhook-config.yaml",
		"The file on the control planes to which the audit webhook's kubeconfig is written.")
	auditWebhookMode = vars.Declare(spec.ControlVars, vars.OneOf("batch", "blocking", "blocking-strict"), "audit_webhook_mode", "batch",
		"Whether audit events are sent in batches, or each request waits for the webhook.")
	auditBatchFlags = []vars.Binding{
		vars.Bind("audit-webhook-batch-max-size", spec.ControlVars, vars.Positive, "audit_webhook_batch_max_size", "100", ""),
		vars.Bind("audit-webhook-batch-max-wait", spec.ControlVars, vars.Period, "audit_webhook_batch_max_wait", "1s", ""),
	}
)

// auditStart begins both of spray's policies. It keeps bodies out of the log where they could hold a credential.
const auditStart = `
- level: None
  nonResourceURLs: ["/healthz*", "/livez*", "/readyz*", "/version"]
- level: None
  resources:
    - {group: "", resources: [events]}
    - {group: events.k8s.io, resources: [events]}
    - {group: coordination.k8s.io, resources: [leases]}
- level: Metadata
  omitStages: [RequestReceived]
  resources:
    - {group: "", resources: [secrets, configmaps, serviceaccounts/token]}
    - {group: authentication.k8s.io}
`

// metadataAudit is the policy of a cluster that has not asked for one. The reads of Kubernetes' own parts would crowd out all else.
const metadataAudit = auditStart + `- level: None
  verbs: [get, list, watch]
  users: [system:apiserver, system:kube-controller-manager, system:kube-scheduler]
- level: None
  verbs: [get, list, watch]
  userGroups: [system:nodes, "system:serviceaccounts:kube-system"]
- level: Metadata
  omitStages: [RequestReceived]
`

// fullAudit is the policy of one that has.
const fullAudit = auditStart + `- level: Metadata
  omitStages: [RequestReceived]
  verbs: [get, list, watch]
- level: RequestResponse
  omitStages: [RequestReceived]
`

var auditLevel = vars.OneOf("None", "Metadata", "Request", "RequestResponse")

// auditRuleList takes the rules as a list, or as the text of one.
var auditRuleList = vars.Kind[[]vars.Value]{Name: "a list of audit rules", Parse: func(v vars.Value) ([]vars.Value, error) {
	if source, _ := v.Scalar(); v.IsText() {
		data, err := yaml.YAMLToJSON([]byte(source))
		if err != nil {
			return nil, &vars.ValueError{Cause: "is not YAML (" + err.Error() + ")", Fix: "give a list of audit rules"}
		}
		v = vars.Value{JSON: data}
	}
	return vars.ListOf("a list of audit rules", vars.RecordOf("an audit rule", func(rec *vars.Record) vars.Value {
		vars.Need(rec, "level", auditLevel)
		rec.Known = append(rec.Known, "users", "userGroups", "verbs", "resources", "namespaces", "nonResourceURLs", "omitStages", "omitManagedFields")
		return vars.ValueOf(rec.Fields)
	})).Parse(v)
}}

// readAudit gives the API server its audit policy, log and webhook.
func readAudit(r *spec.Reader, c *spec.Cluster, s *Component) {
	policy, log := auditPolicy.Get(r), auditLog.Get(r)
	logs, asked := auditEnabled.Lookup(r)
	if !asked {
		logs = r.Seen.Defaults.Safe() && !givenByHand(r, c, "audit-") && !slices.ContainsFunc(apiServerVolumes.Get(r), func(v spec.Volume) bool {
			return strings.HasPrefix(v.Name, "audit-") || v.MountPath == path.Dir(log)
		})
	}
	sends := auditWebhook.Get(r)
	if !logs && !sends {
		return
	}
	rules := auditRules.Get(r)
	if len(rules) == 0 {
		rules, _ = auditRuleList.Parse(vars.ValueOf(vars.If(logs && asked, fullAudit, metadataAudit)))
	}
	s.Args["audit-policy-file"] = policy
	s.Files = append(s.Files, spec.File{Path: policy, Content: document(r, "audit.k8s.io/v1", "Policy", fields{"rules": vars.ValueOf(rules)})})
	s.mount(r, "audit-policy", path.Dir(policy))
	if logs {
		s.Args["audit-log-path"] = log
	}
	if logs && log != "-" {
		s.Volumes = append(s.Volumes, spec.Volume{Name: "audit-logs", HostPath: spec.AuditLogDir.Get(r), MountPath: path.Dir(log)})
		maps.Copy(s.Args, vars.Bound(r, auditFlags))
	}
	if !sends {
		return
	}
	file := auditWebhookFile.Get(r)
	s.Args["audit-webhook-config-file"], s.Args["audit-webhook-mode"] = file, auditWebhookMode.Get(r)
	s.Files = append(s.Files, webhookFile(r, file, auditWebhook, auditWebhookURL, auditWebhookMore.Get(r)))
	if s.mount(r, "audit-webhook", path.Dir(file)); auditWebhookMode.Get(r) == "batch" {
		maps.Copy(s.Args, vars.Bound(r, auditBatchFlags))
	}
}
