package spec

import (
	"encoding/json"
	"maps"
	"path"

	"sigs.k8s.io/yaml"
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

var auditLevel = oneOf("None", "Metadata", "Request", "RequestResponse")

// auditRuleList takes the rules as a list, or as the text of one.
var auditRuleList = kind[[]value]{"a list of audit rules", func(v value) ([]value, error) {
	if source, _ := v.scalar(); v.isText() {
		data, err := yaml.YAMLToJSON([]byte(source))
		if err != nil {
			return nil, &misfit{cause: "is not YAML (" + err.Error() + ")", fix: "give a list of audit rules"}
		}
		v = value{json: data}
	}
	return listOf("a list of audit rules", recordOf("an audit rule", func(rec *record) value {
		need(rec, "level", auditLevel)
		rec.known = append(rec.known, "users", "userGroups", "verbs", "resources", "namespaces", "nonResourceURLs", "omitStages", "omitManagedFields")
		return valueOf(rec.fields)
	})).parse(v)
}}

func (r *reader) audit(s *Component) {
	if !auditEnabled.get(r) {
		return
	}
	rules := auditRules.get(r)
	if len(rules) == 0 {
		rules, _ = auditRuleList.parse(valueOf(standardAudit))
	}
	policy, log := auditPolicy.get(r), auditLog.get(r)
	s.Files = append(s.Files, File{Path: policy, Content: r.yaml(valueOf(map[string]json.RawMessage{
		"apiVersion": valueOf("audit.k8s.io/v1").json,
		"kind":       valueOf("Policy").json,
		"rules":      valueOf(rules).json,
	}))})
	s.Volumes = append(s.Volumes, Volume{"audit-policy", path.Dir(policy), path.Dir(policy), true})
	s.Args["audit-policy-file"], s.Args["audit-log-path"] = policy, log
	if log != "-" {
		s.Volumes = append(s.Volumes, Volume{"audit-logs", auditLogDir.get(r), path.Dir(log), false})
		maps.Copy(s.Args, bound(r, auditFlags))
	}
}
