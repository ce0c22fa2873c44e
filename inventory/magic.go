package inventory

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spray/spray/inventory/internal/jinja"
	"github.com/spray/spray/inventory/internal/py"
)

// magic returns one of Ansible's own variables, and whether it differs from host to host.
func (s *Scope) magic(name string) (value any, personal, ok bool) {
	switch name {
	case "inventory_hostname":
		return s.host.name, true, true
	case "inventory_hostname_short":
		short, _, _ := strings.Cut(s.host.name, ".")
		if strings.Trim(s.host.name, "0123456789.") == "" {
			short = s.host.name
		}
		return short, true, true
	case "group_names":
		return s.lineage.names, true, true
	case "inventory_file", "inventory_dir":
		// These two are host variables in Ansible, so a host's own and -e override them.
		if cmp.Or(s.inv.extra[name], s.host.files[name], s.host.inline[name]) != nil {
			return nil, false, false
		}
		if name == "inventory_file" {
			return s.host.file, true, s.host.file != ""
		}
		if s.host.file == "" || isStream(s.host.file) {
			return s.inv.Dir(), true, true
		}
		return filepath.Dir(s.host.file), true, true
	case "playbook_dir":
		return absolute("."), false, true
	case "ansible_inventory_sources":
		return py.Strings(s.inv.sources), false, true
	case "ansible_check_mode":
		return false, false, true // a dry run must plan what a real one would do
	case "omit":
		return jinja.Omit, false, true
	case "groups":
		return s.groupLists().groups, false, true
	case "ansible_play_hosts", "ansible_play_hosts_all", "ansible_play_batch", "play_hosts":
		return s.groupLists().allHosts, false, true
	}
	return nil, false, false
}

func (s *Scope) groupLists() *derived {
	d := s.world.derived
	d.once.Do(func() {
		d.groups = py.NewDict()
		for _, g := range s.inv.groupList {
			d.groups.Set(g.name, py.Strings(hostNames(g.members())))
		}
		d.allHosts = d.groups.At("all").(*py.List)
	})
	return d
}

// notAFact matches the ansible_ names that an operator sets or that Ansible keeps about itself.
var notAFact = regexp.MustCompile(`^ansible_(?:host|port|user|connection|timeout|limit|forks|verbosity|version|managed|` +
	`pass|password|pipelining|executable|(?:ssh_(?:[^h]|host$|host_key_checking)|become|sudo|su_|private_key|host_key|shell_|remote_|scp_|sftp_|winrm_|python_interp|` +
	`play|run_tags|skip_tags|diff_mode|config_file|group_priority).*)$`)

func isFact(name string) bool {
	return strings.HasPrefix(name, "ansible_") && !notAFact.MatchString(name)
}

// fact returns one fact of the host; known says whether its facts have been gathered at all.
func (s *Scope) fact(name string) (value any, ok, known bool) {
	if s.world.env.Facts == nil {
		return nil, false, false
	}
	facts, known := s.world.env.Facts(s.host.name)
	if !known {
		return nil, false, false
	}
	if value, ok = facts[name]; !ok && name == "ansible_facts" {
		short := make(map[string]any, len(facts))
		for k, v := range facts {
			short[strings.TrimPrefix(k, "ansible_")] = v
		}
		value, ok = short, true
	} else if !ok && isFact(name) {
		value, ok = facts[strings.TrimPrefix(name, "ansible_")]
	}
	return py.FromGo(value), ok, true
}

// hostVars is Ansible's hostvars. It evaluates only the variables that a template reads.
type hostVars struct{ e *evaluation }

func (h hostVars) Keys() []any {
	return py.Strings(h.e.scope.inv.Hosts()).Items
}

func (h hostVars) Get(key any) (any, error) {
	name, _ := key.(string)
	inv, w := h.e.scope.inv, h.e.scope.world
	if inv.hosts[name] == nil && name != "localhost" {
		return jinja.Undefinedf("hostvars has no host %s", py.Repr(key)), nil
	}
	peer, ok := w.peers.Load(name)
	if !ok {
		peer, _ = w.peers.LoadOrStore(name, inv.scopeIn(w, name))
	}
	return hostView{h.e, peer.(*Scope), false}, nil
}

// hostView is hostvars[host], or vars.
type hostView struct {
	e     *evaluation
	scope *Scope
	own   bool
}

func (v hostView) Keys() []any {
	v.e.result.personal = v.e.result.personal || v.own
	return py.Strings(append(v.scope.Names(), "group_names", "inventory_hostname", "inventory_hostname_short")).Items
}

func (v hostView) Get(key any) (any, error) { return v.e.resolveIn(v.scope, py.Str(key), v.own) }
