package controlplane

import (
	"encoding/json"
	"maps"
	"path"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// standardAudit keeps bodies out of the log where they could hold a credential.
const standardAudit = `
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
- level: Metadata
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
			return nil, &vars.Misfit{Cause: "is not YAML (" + err.Error() + ")", Fix: "give a list of audit rules"}
		}
		v = vars.Value{JSON: data}
	}
	return vars.ListOf("a list of audit rules", vars.RecordOf("an audit rule", func(rec *vars.Record) vars.Value {
		vars.Need(rec, "level", auditLevel)
		rec.Known = append(rec.Known, "users", "userGroups", "verbs", "resources", "namespaces", "nonResourceURLs", "omitStages", "omitManagedFields")
		return vars.ValueOf(rec.Fields)
	})).Parse(v)
}}

func audit(r *spec.Reader, s *Component) {
	if !auditEnabled.Get(r) {
		return
	}
	rules := auditRules.Get(r)
	if len(rules) == 0 {
		rules, _ = auditRuleList.Parse(vars.ValueOf(standardAudit))
	}
	policy, log := auditPolicy.Get(r), auditLog.Get(r)
	s.Files = append(s.Files, spec.File{Path: policy, Content: r.YAML(vars.ValueOf(map[string]json.RawMessage{
		"apiVersion": vars.ValueOf("audit.k8s.io/v1").JSON,
		"kind":       vars.ValueOf("Policy").JSON,
		"rules":      vars.ValueOf(rules).JSON,
	}))})
	s.Volumes = append(s.Volumes, spec.Volume{Name: "audit-policy", HostPath: path.Dir(policy), MountPath: path.Dir(policy), ReadOnly: true})
	s.Args["audit-policy-file"], s.Args["audit-log-path"] = policy, log
	if log != "-" {
		s.Volumes = append(s.Volumes, spec.Volume{Name: "audit-logs", HostPath: spec.AuditLogDir.Get(r), MountPath: path.Dir(log), ReadOnly: false})
		maps.Copy(s.Args, vars.Bound(r, auditFlags))
	}
}
