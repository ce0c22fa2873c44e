package catalog

import (
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// ArgoCD is the add-on that deploys applications from git.
var ArgoCD = addons.Builtin{Publication: argoFiles, On: argoOn.Get, Describe: argoCD}

var (
	argoOn    = declare(vars.Boolean, "argocd_enabled", "false", "Install Argo CD.")
	argoFiles = addons.Source{
		Name: "argocd", Prefix: "argocd", Fits: addons.Fits{33: "3.5.1", 32: "3.3.14", 31: "3.2.12", 29: "3.0.23", 28: "2.14.21", 25: "2.11.14"},
		Base: spec.RawGitHubURL, Paths: []string{"argoproj/argo-cd/%s/manifests/install.yaml"}, URLName: "argocd_install_url", ChecksumName: "argocd_install_checksum",
	}.Publish()
	argoImages = map[string]addons.Image{
		"argoproj/argocd": addons.DeclareImage("argocd", spec.QuayRepo, "argoproj/argocd"),
		"dexidp/dex":      addons.DeclareImage("argocd_dex", spec.GitHubRepo, "dexidp/dex"),
		"redis":           addons.DeclareImage("argocd_redis", spec.DockerRepo, "library/redis"),
	}
	argoNamespace = declare(vars.NamespaceName, "argocd_namespace", "argocd", "The namespace of Argo CD.")
	argoPassword  = declare(vars.Password, "argocd_admin_password", "",
		"The password of Argo CD's user `admin`. Without it, Argo CD makes one, and puts it in the Secret `argocd-initial-admin-secret`.").Hidden()
)

func argoCD(r *spec.Reader, _ *spec.Cluster, _ release.Version) (addon.Addon, bool) {
	namespace, password, images := argoNamespace.Get(r), argoPassword.Get(r), map[string]func(string) string{}
	if len(password) > 72 {
		r.Refuse("is longer than the 72 bytes that Argo CD can check", "give a shorter one", argoPassword)
	}
	for published, image := range argoImages {
		images[published] = addons.Retag(image.Repo(r), image.Tag.Get(r))
	}
	// Argo CD keeps its users' accounts, rules and keys in these.
	shared := []string{"ConfigMap", "Secret"}
	return addon.Addon{
		Namespace: namespace, Signs: []string{"argoproj/argocd"}, Shared: shared,
		Adjust: func(o *addon.Objects) {
			o.Move("argocd", namespace)
			o.AddNamespace(namespace)
			for published, retag := range images {
				o.Images(published, retag)
			}
			// When spray's last key goes from an object that then has no data, a merge would take all the others with it.
			o.Each(func(object *addon.Object) bool {
				if kind := object.GetKind(); (kind == "ConfigMap" || kind == "Secret") && object.Object["data"] == nil {
					o.Fail(unstructured.SetNestedStringMap(object.Object, nil, "data"))
				}
				return true
			})
		},
		Complete: func(want, live *addon.Object) error {
			if want.GetKind() != "Secret" || want.GetName() != "argocd-secret" {
				return nil
			}
			return setArgoPassword(want, live, password)
		},
	}, true
}

// setArgoPassword gives Argo CD's Secret the password's hash. The cluster's hash stays if it is of the same password, since a new one
// ends every session. It also stays when the inventory no longer has a password.
func setArgoPassword(want, live *addon.Object, password string) error {
	const hashKey, timeKey = "admin.password", "admin.passwordMtime"
	var has map[string]string
	var applied bool
	if live != nil {
		has, _, _ = unstructured.NestedStringMap(live.Object, "data") // it may have none
		applied = strings.Contains(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation], `"`+hashKey+`"`)
	}
	encodedHash, encodedTime := has[hashKey], has[timeKey]
	if given, _, _ := unstructured.NestedString(want.Object, "data", hashKey); password == "" && (!applied || given != "" || encodedHash == "") {
		return nil
	}
	hash, _ := base64.StdEncoding.DecodeString(encodedHash) // the API has encoded it
	if password != "" && bcrypt.CompareHashAndPassword(hash, []byte(password)) != nil {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
		if err != nil {
			return err
		}
		encodedHash, encodedTime = base64.StdEncoding.EncodeToString(hash), base64.StdEncoding.EncodeToString([]byte(time.Now().UTC().Format(time.RFC3339)))
	}
	return errors.Join(unstructured.SetNestedField(want.Object, encodedHash, "data", hashKey), unstructured.SetNestedField(want.Object, encodedTime, "data", timeKey))
}
