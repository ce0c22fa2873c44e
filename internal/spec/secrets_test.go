package spec

import (
	"strings"
	"testing"
)

func TestOpenStackTakesOneKindOfLogin(t *testing.T) {
	for name, value := range map[string]string{
		"OS_AUTH_URL": "https://keystone.test", "OS_USERNAME": "operator", "OS_PASSWORD": "personal", "OS_APPLICATION_CREDENTIAL_ID": "", "OS_APPLICATION_CREDENTIAL_NAME": "",
		"OS_APPLICATION_CREDENTIAL_SECRET": "",
	} {
		t.Setenv(name, value)
	}
	login := func(settings string) (lines []string) {
		r := open(t, vars(settings)).newPass(Observed{}, true).readerOf(func(m Machine) bool { return m.ControlPlane })
		for _, line := range strings.Fields(r.cloudConfig()["cloud.conf"]) {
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
	same(t, login(credential+"id: one"), nil)

	t.Setenv("OS_APPLICATION_CREDENTIAL_ID", "own")
	t.Setenv("OS_APPLICATION_CREDENTIAL_SECRET", "also")
	same(t, login(""), []string{"id=own", "secret=also"})
	same(t, login("external_openstack_username: robot\nexternal_openstack_password: three"), []string{"username=robot", "password=three"})
}

func TestASecretInAFlagIsWarnedOf(t *testing.T) {
	const flag = "kube_kubeadm_apiserver_extra_args: {oidc-client-id: '{{ %s }}'}\n"
	s := open(t, vars(strings.Replace(flag, "%s", "oidc_secret", 1)+"oidc_secret: hunter2"))
	says(t, strings.Join(s.Warnings(), "\n"), "kube_kubeadm_apiserver_extra_args: puts a secret on a command line")
	same(t, s.Secrets(), []string{"hunter2"})
	// As the warning advises.
	s = open(t, vars("kube_kubeadm_apiserver_extra_args: {token-auth-file: /etc/kubernetes/ssl/tokens}\n"+
		"hooks_before_install: [{file: /etc/kubernetes/ssl/tokens, content: '{{ api_token }},me,1'}]\napi_token: hunter2"))
	same(t, s.Warnings(), nil)
	same(t, s.Secrets(), []string{"hunter2"})
}

func TestAStackedMembersSecretsAreNamed(t *testing.T) {
	c := build(t, vars("etcd_deployment_type: kubeadm\netcd_extra_vars: {ETCD_LOG_LEVEL: warn, ETCD_AUTH_TOKEN: '{{ etcd_token }}'}\netcd_token: hunter2"))
	same(t, c.host("cp1").Etcd.Secret, []string{"ETCD_AUTH_TOKEN"})
}
