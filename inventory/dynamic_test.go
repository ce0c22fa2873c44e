package inventory_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spray/spray/inventory"
)

func TestScripts(t *testing.T) {
	files{
		"meta.sh": `#!/bin/sh
[ "$1" = --list ] || exit 1
echo '{"g": {"hosts": ["a"], "vars": {"v": 1}}, "p": {"children": ["g"]}, "l": ["b"], "_meta": {"hostvars": {"a": {"w": 2}}}}'`,
		"old.sh": `#!/bin/sh
if [ "$1" = --list ]; then echo '{"g": ["c"]}'; else echo "{\"me\": \"$2\"}"; fi`,
		"fail.sh":          "#!/bin/sh\necho no credentials >&2; exit 1",
		"noise.sh":         "#!/bin/sh\necho hello",
		"shape.sh":         "#!/bin/sh\necho '{\"g\": {\"hosts\": 5}}'",
		"not-a-script.sh":  "[g]\nd\n",
		"group_vars/p.yml": "x: 3",
	}.enter(t)
	inv := loadOptions(t, inventory.Options{Sources: []string{"meta.sh", "old.sh", "not-a-script.sh"}})
	equal(t, "members", inv.Members("p"), []string{"a", "c", "d"})
	hasVars(t, inv.Scope("a", nil), map[string]any{"v": 1, "w": 2, "x": 3})
	hasVars(t, inv.Scope("c", nil), map[string]any{"me": "c"})
	for script, want := range map[string]string{"fail.sh": "no credentials", "noise.sh": "not a JSON object", "shape.sh": "lists of names"} {
		_, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{script}})
		failsWith(t, err, script, want)
	}
}

// state makes a state file of alternating resource types and attributes.
func state(resources ...string) string {
	var blocks []string
	for i := 0; i < len(resources); i += 2 {
		mode, kind, ok := strings.Cut(resources[i], ".")
		if !ok {
			mode, kind = "managed", mode
		}
		blocks = append(blocks, fmt.Sprintf(`{"mode": %q, "type": %q, "name": "r", "instances": [{"index_key": %d, "attributes": {%s}}]}`,
			mode, kind, i/2, strings.ReplaceAll(resources[i+1], "\n", " ")))
	}
	return `{"version": 4, "terraform_version": "1.9.0", "resources": [` + "\n" + strings.Join(blocks, ",\n") + "]}"
}

func TestTerraformState(t *testing.T) {
	inv := files{"group_vars/etcd.yml": "v: 1", "hosts": state(
		"ansible_host", `"name": "os-2", "groups": ["gpu"], "variables": {"ansible_user": "admin"}`,
		"ansible_group", `"name": "cluster", "children": ["etcd", "node"], "variables": {"zone": "z"}`,
		"openstack_compute_instance_v2", `"id": "1", "name": "os-1", "access_ip_v4": "10.0.0.1", "network": [{"fixed_ip_v4": "10.0.0.1", "port": "p1"}],
			"metadata": {"kubespray_groups": "etcd, cp,", "ssh_user": "ubuntu"}`,
		"openstack_compute_instance_v2", `"id": "2", "name": "os-2", "access_ip_v4": "10.0.0.2", "network": [{"fixed_ip_v4": "10.0.0.2"}],
			"metadata": {"kubespray_groups": "node", "ssh_user": "ubuntu", "use_access_ip": "0"}`,
		"openstack_networking_floatingip_associate_v2", `"port_id": "p1", "floating_ip": "192.0.2.1"`,
		"openstack_compute_floatingip_associate_v2", `"instance_id": "2", "floating_ip": "192.0.2.2"`,
		"aws_instance", `"id": "i-1", "private_ip": "10.0.1.1", "public_ip": "", "tags": {"Name": "aws-1", "kubespray_groups": "node"}`,
		"aws_instance", `"id": "i-2", "private_ip": "10.0.1.2", "private_dns": "aws-2.internal", "tags": {"kubespray_groups": "node"}`,
		"aws_eip", `"instance": "i-2", "public_ip": "192.0.2.4"`,
		"aws_instance", `"id": "i-3", "private_ip": "10.0.1.3", "tags": {"Name": "database"}`,
		"data.aws_instance", `"id": "i-4", "private_ip": "10.0.1.4", "tags": {"Name": "foreign", "kubespray_groups": "node"}`,
	)}.load(t)
	equal(t, "hosts", inv.Hosts(), []string{"os-1", "os-2", "aws-1", "aws-2.internal"})
	equal(t, "cp", inv.Members("cp"), []string{"os-1"})
	equal(t, "ungrouped", inv.Members("ungrouped"), []string{})
	equal(t, "warnings", inv.Warnings(), []string{"hosts:11: aws_instance.r[9] is left out, because it has no kubespray_groups"})
	type m = map[string]any
	for host, want := range map[string]m{
		"os-1":           {"ansible_host": "192.0.2.1", "access_ip": "192.0.2.1", "ip": "10.0.0.1", "ansible_user": "ubuntu", "zone": "z", "v": 1.0},
		"os-2":           {"ansible_host": "192.0.2.2", "ip": "10.0.0.2", "ansible_user": "admin", "zone": "z"},
		"aws-1":          {"ansible_host": "10.0.1.1", "ip": "10.0.1.1", "zone": "z"},
		"aws-2.internal": {"ansible_host": "192.0.2.4", "ip": "10.0.1.2", "zone": "z"},
	} {
		equal(t, host, decode[m](t)(inv.HostVars(host, false)), want)
	}
}

func TestTerraformStateVersion3(t *testing.T) {
	inv := files{"hosts": `{"version": 3, "terraform_version": "0.11.14", "modules": [{"resources": {"openstack_compute_instance_v2.n.0": {
		"type": "openstack_compute_instance_v2", "primary": {"attributes": {"name": "n0", "access_ip_v4": "10.0.0.1", "network.#": "1",
		"network.0.fixed_ip_v4": "10.0.0.1", "metadata.%": "1", "metadata.kubespray_groups": "kube-node,k8s-cluster"}}}}}]}`}.load(t)
	hasVars(t, inv.Scope("n0", nil), map[string]any{"ip": "10.0.0.1", "group_names": []any{"k8s-cluster", "kube-node"}})
}

func TestUnusableTerraformState(t *testing.T) {
	twin := `"private_ip": "10.0.0.1", "tags": {"Name": "n", "kubespray_groups": "g"}`
	for text, want := range map[string]string{
		state("aws_instance", twin, "aws_instance", twin):                         `hosts:3: aws_instance.r[0] and aws_instance.r[1] are both named "n"`,
		state("aws_instance", `"tags": {"Name": "n", "kubespray_groups": "g"}`):   "no IP address",
		`{"lineage": "x", "encrypted_data": "abc"}`:                               "tofu state pull",
		`{"version": 3, "lineage": "x", "backend": {"type": "s3"}}`:               "remote state",
		`{"format_version": "1.0", "terraform_version": "1.9.0", "values": null}`: "versions 3 and 4",
	} {
		files{"hosts": text}.enter(t)
		_, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{"hosts"}})
		failsWith(t, err, want)
	}
}
