package roles

import (
	"strings"
	"testing"

	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/roles/etcd"
)

func TestOpenStackTakesOneKindOfLogin(t *testing.T) {
	openRC(t, map[string]string{"OS_AUTH_URL": "https://keystone.test", "OS_USERNAME": "operator", "OS_PASSWORD": "personal"})
	const on = "cloud_provider: external\nexternal_cloud_provider: openstack\n"
	login := func(settings string) (lines []string) {
		for line := range strings.FieldsSeq(cloudConf(t, renderedOpenStack(t, on+settings))) {
			if strings.HasPrefix(line, "username") || strings.HasPrefix(line, "password") || strings.HasPrefix(line, "application") {
				lines = append(lines, strings.NewReplacer(`"`, "", "application-credential-", "").Replace(line))
			}
		}
		return lines
	}
	const credential = "external_openstack_application_credential_"
	same(t, login(""), []string{"username=operator", "password=personal"})
	same(t, login(credential+"id: one\n"+credential+"secret: two"), []string{"id=one", "secret=two"})
	same(t, login(credential+"name: one\n"+credential+"secret: two"), []string{"username=operator", "name=one", "secret=two"})
	_, err := attempt(open(t, groupVars(on+credential+"id: one")))
	refused(t, err, "needs a login")

	t.Setenv("OS_APPLICATION_CREDENTIAL_ID", "own")
	t.Setenv("OS_APPLICATION_CREDENTIAL_SECRET", "also")
	same(t, login(""), []string{"id=own", "secret=also"})
	same(t, login("external_openstack_username: robot\nexternal_openstack_password: three"), []string{"username=robot", "password=three"})
}

func TestASecretInAFlagIsWarnedOf(t *testing.T) {
	const flag = "kube_kubeadm_apiserver_extra_args: {oidc-client-id: '{{ %s }}'}\n"
	s := open(t, groupVars(strings.Replace(flag, "%s", "oidc_secret", 1)+"oidc_secret: hunter2"))
	says(t, strings.Join(s.Warnings(), "\n"), "kube_kubeadm_apiserver_extra_args: puts a secret on a command line")
	same(t, s.Secrets(), []string{"hunter2"})
	// As the warning advises.
	s = open(t, groupVars("kube_kubeadm_apiserver_extra_args: {token-auth-file: /etc/kubernetes/ssl/tokens}\n"+
		"hooks_before_install: [{file: /etc/kubernetes/ssl/tokens, content: '{{ api_token }},me,1'}]\napi_token: hunter2"))
	same(t, s.Warnings(), nil)
	same(t, s.Secrets(), []string{"hunter2"})
}

func TestAStackedMembersSecretsAreNamed(t *testing.T) {
	c := build(t, groupVars("etcd_deployment_type: kubeadm\netcd_extra_vars: {ETCD_LOG_LEVEL: warn, ETCD_AUTH_TOKEN: '{{ etcd_token }}'}\netcd_token: hunter2"))
	same(t, etcd.Of(c.Host("cp1")).Secret, []string{"ETCD_AUTH_TOKEN"})
}

// The hooks are read last.
func TestASecretIsOneWhicheverRoleDeclaresIt(t *testing.T) {
	s := open(t, groupVars(`hooks_before_install: [{file: /etc/a, content: hunter2-b9, secret: true}]
etcd_deployment_type: kubeadm
etcd_extra_vars: {ETCD_LOGGER: hunter2-b9}
http_proxy: http://hunter2-b9.example:3128
kubelet_custom_flags: [--provider-id=hunter2-b9]`))
	c, err := attempt(s)
	testkit.Fails(t, err)
	same(t, etcd.Of(c.Host("cp1")).Secret, []string{"ETCD_LOGGER"})
	same(t, c.Host("w1").Proxy.Secret(), true)
	says(t, strings.Join(s.Warnings(), "\n"), "kubelet_custom_flags: puts a secret on a command line")
}
