package spec

import (
	"fmt"
	"strings"
	"testing"
)

func openRC(t *testing.T, values map[string]string) {
	t.Setenv("OS_CACERT", "")
	for _, s := range openStackLogin {
		for _, name := range s.environment {
			t.Setenv(name, values[name])
		}
	}
}

func TestOpenStack(t *testing.T) {
	const password = `p"a\s;s #`
	openRC(t, map[string]string{
		"OS_AUTH_URL": "https://keystone.example:5000/v3", "OS_USERNAME": "kube", "OS_PASSWORD": password, "OS_REGION_NAME": "one",
		"OS_PROJECT_ID": "1234", "OS_USER_DOMAIN_NAME": "Default", "OS_USER_DOMAIN_ID": "default",
	})
	c := build(t, vars("kube_version: v1.15.3\ncloud_provider: openstack\nopenstack_region: two\nopenstack_lbaas_enabled: true\n"+
		"openstack_lbaas_subnet_id: abc\nopenstack_blockstorage_ignore_volume_az: yes"))
	cp := c.ControlPlane
	files := cp.Cloud.Files(c.Paths)
	same(t, files, []File{{Path: "/etc/kubernetes/cloud_config", Secret: true, Content: []byte(`[BlockStorage]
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
	for _, s := range []Component{cp.APIServer, cp.ControllerManager} {
		hasArgs(t, s.Args, map[string]string{"cloud-provider": "openstack", "cloud-config": files[0].Path})
		same(t, s.Volumes, []Volume{{"cloud-config", files[0].Path, files[0].Path, true}})
		same(t, s.Files, files)
	}
	says(t, strings.Join(c.host("w1").Kubelet.Flags, " "), "--cloud-provider=openstack --cloud-config=/etc/kubernetes/cloud_config")
	says(t, strings.Join(c.Secrets, "\n"), password)
	same(t, cp.Cloud.Fault, nil)
}

func TestOpenStackWithoutCredentialsStopsOnlyARun(t *testing.T) {
	openRC(t, map[string]string{"OS_USERNAME": "kube", "OS_PROJECT_NAME": "ours"})
	content := vars("kube_version: v1.25.3\ncloud_provider: openstack")
	const lacking = "lacks OS_AUTH_URL, OS_PASSWORD, OS_REGION_NAME, without"
	says(t, fmt.Sprint(open(t, content).Warnings()), lacking)
	refused(t, build(t, content).ControlPlane.Cloud.Fault, lacking)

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
		_, err := Open(load(t, vars("kube_encrypt_secret_data: true\n"+written)), CommandLine{})
		refused(t, err, want)
	}
	c := build(t, vars("kube_encrypt_secret_data: true\nkube_encryption_resources: [secrets, '*.', deployments.apps]"))
	same(t, c.ControlPlane.Encryption.Resources, []string{"*.", "deployments.apps"})
}
