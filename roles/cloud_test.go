package roles

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/kubelet"
)

// openRC leaves only these of OpenStack's variables in the environment.
func openRC(t *testing.T, values map[string]string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range values {
		t.Setenv(name, value)
	}
}

func TestOpenStack(t *testing.T) {
	const password = `p"a\s;s #`
	openRC(t, map[string]string{
		"OS_AUTH_URL": "https://keystone.example:5000/v3", "OS_USERNAME": "kube", "OS_PASSWORD": password, "OS_REGION_NAME": "one",
		"OS_PROJECT_ID": "1234", "OS_USER_DOMAIN_NAME": "Default", "OS_USER_DOMAIN_ID": "default",
	})
	c := build(t, groupVars("kube_version: v1.15.3\ncloud_provider: openstack\nopenstack_region: two\nopenstack_lbaas_enabled: true\n"+
		"openstack_lbaas_subnet_id: abc\nopenstack_blockstorage_ignore_volume_az: yes"))
	cp := *controlplane.Of(c)
	files := c.Cloud.Files(c.Paths)
	same(t, files, []spec.File{{Path: "/etc/kubernetes/cloud_config", Secret: true, Content: []byte(`[BlockStorage]
ignore-volume-az="true"

[LoadBalancer]
subnet-id="abc"
create-monitor="true"
monitor-delay="1m0s"
monitor-timeout="30s"
monitor-max-retries="3"

[Global]
auth-url="https://keystone.example:5000/v3"
username="kube"
password="p\"a\\s;s #"
region="two"
tenant-id="1234"
domain-name="Default"
`)}})
	for _, s := range []controlplane.Component{cp.APIServer, cp.ControllerManager} {
		hasArgs(t, s.Args, map[string]string{"cloud-provider": "openstack", "cloud-config": files[0].Path})
		same(t, s.Volumes[len(s.Volumes)-1:], []spec.Volume{{Name: "cloud-config", HostPath: files[0].Path, MountPath: files[0].Path, ReadOnly: true}})
		same(t, s.Files[len(s.Files)-1:], files)
	}
	says(t, strings.Join(kubelet.Of(c.Host("w1")).Flags, " "), "--cloud-provider=openstack --cloud-config=/etc/kubernetes/cloud_config")
	says(t, strings.Join(c.Secrets, "\n"), password)
	same(t, c.Cloud.Fault, nil)
}

func TestOpenStackWithoutCredentialsStopsOnlyARun(t *testing.T) {
	openRC(t, map[string]string{"OS_USERNAME": "kube", "OS_PROJECT_NAME": "ours"})
	content := groupVars("kube_version: v1.25.3\ncloud_provider: openstack")
	const lacking = "lacks OS_AUTH_URL, OS_PASSWORD, OS_REGION_NAME, without"
	says(t, fmt.Sprint(open(t, content).Warnings()), lacking)
	refused(t, build(t, content).Cloud.Fault, lacking)

	_, err := attempt(open(t, content), running(t, "1.26.1"))
	refused(t, err, "set external")
}

func TestEncryptionRefusals(t *testing.T) {
	for written, want := range map[string]string{
		"kube_encrypt_token: short":                                                       "secretbox needs 32",
		"kube_encryption_algorithm: kms":                                                  "secretbox, aescbc or aesgcm",
		"kube_version: 1.25.3\nkube_encryption_resources: ['*.apps']":                     "came with Kubernetes 1.27",
		"kube_kubeadm_apiserver_extra_args: {encryption-provider-config: /etc/ssl/own.y}": "remove one of the two",
	} {
		_, err := Open(load(t, groupVars("kube_encrypt_secret_data: true\n"+written)), spec.CommandLine{})
		refused(t, err, want)
	}
	c := build(t, groupVars("kube_encrypt_secret_data: true\nkube_encryption_resources: [secrets, '*.', deployments.apps]"))
	same(t, controlplane.Of(c).Encryption.Resources, []string{"*.", "deployments.apps"})
}
