package calico

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

// lifetime is long since nothing renews these certificates. They are trusted for nothing else, and a deleted Secret is made anew.
const lifetime = 100 * 365 * 24 * time.Hour

// certificates returns the steps that make the Secrets which Typha and the API server mount.
func certificates(g *graph.Builder) (all []engine.Step) {
	s := spec.Part[Settings](g.Cluster)
	if s.Typha.Secure {
		all = append(all, secretOnce(g.API, metav1.NamespaceSystem, typhaSecret, typhaKeys))
	}
	if s.APIServer.Image != "" {
		all = append(all, secretOnce(g.API, calicoAPI, apiSecret, apiKeys), trustAPIServer(g.API))
	}
	return all
}

// typhaKeys returns a certificate for each side, from a CA whose key is not kept.
func typhaKeys() (map[string][]byte, error) {
	ca, err := pki.NewCA(pki.ECDSA, "typha-ca", lifetime)
	if err != nil {
		return nil, err
	}
	server, errServer := ca.Issue(pki.Request{CommonName: typhaServer, Names: []string{typhaServer}, Validity: lifetime})
	client, errClient := ca.Issue(pki.Request{CommonName: typhaClient, Names: []string{typhaClient}, Validity: lifetime})
	return map[string][]byte{"ca.crt": ca.Cert, "server.crt": server.Cert, "server.key": server.Key, "client.crt": client.Cert, "client.key": client.Key},
		errors.Join(errServer, errClient)
}

func apiKeys() (map[string][]byte, error) {
	pair, err := pki.SelfSigned("calico-api."+calicoAPI+".svc", lifetime)
	return map[string][]byte{"apiserver.crt": pair.Cert, "apiserver.key": pair.Key}, err
}

// secretOnce returns the step that makes a Secret, unless it is there.
func secretOnce(api *kube.API, namespace, name string, generate func() (map[string][]byte, error)) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		secrets := api.CoreV1().Secrets(namespace)
		if _, err := secrets.Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return nil, kube.Pending(err)
		}
		return []engine.Change{{Summary: "create Secret " + namespace + "/" + name, Apply: func(ctx context.Context, _ engine.Target) error {
			data, err := generate()
			if err != nil {
				return err
			}
			return kube.Retry(ctx, "the Secret "+name, func(ctx context.Context) error {
				_, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}, metav1.CreateOptions{})
				if apierrors.IsAlreadyExists(err) {
					return nil
				}
				return err
			})
		}}}, nil
	})
}

// trust is the part of an APIService that says whom the API servers trust to serve it.
type trust struct {
	Spec struct {
		CABundle []byte `json:"caBundle"`
	} `json:"spec"`
}

// trustAPIServer returns the step that puts the certificate of Calico's API server into its APIService.
func trustAPIServer(api *kube.API) engine.Step {
	const address = "/apis/apiregistration.k8s.io/v1/apiservices/" + apiService
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		client := api.CoreV1().RESTClient()
		secret, err := api.CoreV1().Secrets(calicoAPI).Get(ctx, apiSecret, metav1.GetOptions{})
		var live []byte
		if err == nil {
			live, err = client.Get().AbsPath(address).SetHeader("Accept", "application/json").DoRaw(ctx)
		}
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("%w: %w", engine.ErrPending, err)
		}
		if err != nil {
			return nil, kube.Pending(err)
		}
		var t trust
		if err := json.Unmarshal(live, &t); err != nil || bytes.Equal(t.Spec.CABundle, secret.Data["apiserver.crt"]) {
			return nil, err
		}
		t.Spec.CABundle = secret.Data["apiserver.crt"]
		patch, err := json.Marshal(t)
		return []engine.Change{{Summary: "have APIService " + apiService + " trust Calico's API server", Apply: func(ctx context.Context, _ engine.Target) error {
			return kube.Retry(ctx, "the APIService "+apiService, func(ctx context.Context) error {
				return client.Patch(types.MergePatchType).AbsPath(address).Body(patch).Do(ctx).Error()
			})
		}}}, err
	})
}
