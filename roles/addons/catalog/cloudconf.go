package catalog

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// cloudSetting is one key of cloud.conf. A list repeats the key.
type cloudSetting struct {
	*vars.Variable[[]string]
	section, key string
	environment  []string // on this machine; read where the variable is unset
}

var cloudValues = vars.Kind[[]string]{Name: "text, or a list", Parse: func(v vars.Value) ([]string, error) {
	if v.IsList() {
		return vars.ListOf("a list", vars.Text).Parse(v)
	}
	one, err := vars.Password.Parse(v)
	return []string{one}, err
}}

// cloudKey is a key of cloud.conf, and the ending of its variable's name.
type cloudKey struct{ section, name, key string }

// cloudFile holds the variables of one program's cloud.conf.
type cloudFile struct {
	settings []cloudSetting
	ca       *vars.Variable[string]
}

// declareCloudFile declares the variables of a login and of further keys, each under the prefix. title names the file, and reader its program.
func declareCloudFile(prefix, title, reader string, more ...cloudKey) cloudFile {
	f := cloudFile{ca: declare(vars.Text, prefix+"cacert", "", "A file on this machine with the CA of the cloud, for "+reader+". The default is $OS_CACERT of the environment.")}
	add := func(k cloudKey, environment ...string) {
		s := cloudSetting{declare(cloudValues, prefix+k.name, "", "Sets `"+k.key+"` in `["+k.section+"]` of "+title+"."), k.section, k.key, environment}
		if environment != nil {
			s.Help, s.Secret = s.Help+" The default is $"+environment[0]+" of the environment.", k.key == "password" || strings.HasSuffix(k.key, "secret")
		}
		f.settings = append(f.settings, s)
	}
	login := func(name, key string, environment ...string) { add(cloudKey{"Global", name, key}, environment...) }
	login("auth_url", "auth-url", "OS_AUTH_URL")
	login("username", "username", "OS_USERNAME")
	login("password", "password", "OS_PASSWORD")
	login("application_credential_id", "application-credential-id", "OS_APPLICATION_CREDENTIAL_ID")
	login("application_credential_name", "application-credential-name", "OS_APPLICATION_CREDENTIAL_NAME")
	login("application_credential_secret", "application-credential-secret", "OS_APPLICATION_CREDENTIAL_SECRET")
	login("region", "region", "OS_REGION_NAME")
	login("tenant_id", "tenant-id", "OS_TENANT_ID", "OS_PROJECT_ID")
	login("tenant_name", "tenant-name", "OS_TENANT_NAME", "OS_PROJECT_NAME")
	login("domain_name", "domain-name", "OS_USER_DOMAIN_NAME")
	login("domain_id", "domain-id", "OS_USER_DOMAIN_ID")
	for _, k := range more {
		add(k)
	}
	return f
}

// values returns the values of cloud.conf, by key. The environment is the operator's own, so it
// fills in only the kind of login that the inventory has chosen, and no password beside an application credential.
func (f cloudFile) values(r *spec.Reader) map[string][]string {
	const id, name, credential = "application-credential-id", "application-credential-name", "application-credential-secret"
	all, fromEnvironment := map[string][]string{}, map[string][]string{}
	for _, s := range f.settings {
		all[s.key] = s.Get(r)
		for _, variable := range s.environment {
			if given := os.Getenv(variable); fromEnvironment[s.key] == nil && given != "" {
				fromEnvironment[s.key] = []string{given}
			}
		}
	}
	drop := func(keys ...string) {
		maps.DeleteFunc(fromEnvironment, func(key string, _ []string) bool { return slices.Contains(keys, key) })
	}
	hasCredential := all[id] != nil || all[name] != nil || all[credential] != nil
	switch {
	case !hasCredential && (all["password"] != nil || fromEnvironment[credential] == nil):
		drop(id, name, credential)
	case all[id] != nil || all[name] == nil && fromEnvironment[id] != nil:
		drop("password", "username", name)
	default: // Keystone finds a credential's name among those of its user
		drop("password", id)
	}
	for key, values := range fromEnvironment {
		if all[key] == nil {
			all[key] = values
		}
	}
	return all
}

// files returns the files of the program's Secret, or nil if it has no way to log in. rest is the end of cloud.conf.
func (f cloudFile) files(r *spec.Reader, rest string) map[string][]byte {
	var conf strings.Builder
	files, has, section := map[string][]byte{}, map[string]bool{}, "Global"
	conf.WriteString("[Global]\n")
	if name := f.ca.Or(r, os.Getenv("OS_CACERT")); name != "" {
		ca, err := r.Source.ReadFile(r.Source.LocalPath(name))
		if err != nil {
			r.Lacks(err.Error(), "give a file on this machine", f.ca)
		}
		files["ca.pem"] = ca
		conf.WriteString("ca-file=\"/etc/config/ca.pem\"\n")
	}
	all := f.values(r)
	for _, s := range f.settings {
		for _, v := range all[s.key] {
			if s.Secret {
				r.Hide(v)
			}
			if s.key == "domain-id" && has["domain-name"] { // Keystone takes only one
				continue
			}
			if has[s.key] = true; s.section != section {
				section = s.section
				fmt.Fprintf(&conf, "\n[%s]\n", section)
			}
			fmt.Fprintf(&conf, "%s=\"%s\"\n", s.key, strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(v))
		}
	}
	if !has["auth-url"] || !has["password"] && !has["application-credential-secret"] {
		return nil
	}
	files["cloud.conf"] = []byte(conf.String() + rest)
	return files
}

// mountSecret returns the edit that has a publisher's pod mount spray's Secret in place of its own.
func mountSecret(name string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		for _, volume := range pod.Volumes {
			if volume.Secret != nil {
				volume.Secret.SecretName = name
			}
		}
	}
}
