package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/pki"
)

// rootCA is the ConfigMap, in each namespace, from which pods get the cluster's CA.
const rootCA = "kube-root-ca.crt"

// Distrust returns the step that takes retired CAs out of the list by which the controller manager, the scheduler and extension
// servers know their clients. The API servers only ever add to it.
func (a *API) Distrust(retired []byte) engine.Step {
	const name = "extension-apiserver-authentication"
	configMaps := a.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	cleaned := func(ctx context.Context) (_ *corev1.ConfigMap, changed bool, _ error) {
		live, err := configMaps.Get(ctx, name, metav1.GetOptions{})
		for _, key := range []string{"client-ca-file", "requestheader-client-ca-file"} {
			if trusted := []byte(live.Data[key]); pki.ShareKey(trusted, retired) {
				live.Data[key], changed = string(pki.Without(trusted, retired)), true
			}
		}
		return live, changed, IgnoreNotFound(err)
	}
	update := retrying("the ConfigMap "+name, func(ctx context.Context) error {
		want, changed, err := cleaned(ctx)
		if changed {
			_, err = configMaps.Update(ctx, want, metav1.UpdateOptions{})
		}
		return err
	})
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		if _, changed, err := cleaned(ctx); !changed {
			return nil, Pending(err)
		}
		return []engine.Change{{Summary: "take the retired CAs out of the ConfigMap " + name, Apply: update}}, nil
	})
}

// AwaitPublished returns the step that waits until a new pod, in any namespace, gets that CA.
func (a *API) AwaitPublished(ca []byte, timeout time.Duration) engine.Step {
	return engine.Until("the controller manager to hand out the CA", timeout, func(ctx context.Context, _ engine.Observer) error {
		ending, err := a.CoreV1().Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Terminating"})
		if err != nil {
			return err
		}
		lacks := func(o metav1.ObjectMeta, has []byte) bool {
			return len(has) > 0 && !pki.ShareKey(has, ca) && !slices.ContainsFunc(ending.Items, func(n corev1.Namespace) bool { return n.Name == o.Namespace })
		}
		published, err := a.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + rootCA})
		if err != nil {
			return err
		}
		for _, m := range published.Items {
			if lacks(m.ObjectMeta, []byte(m.Data[corev1.ServiceAccountRootCAKey])) {
				return fmt.Errorf("the ConfigMap %s/%s lacks it", m.Namespace, m.Name)
			}
		}
		secrets, err := a.TokenSecrets(ctx)
		for _, s := range secrets {
			if lacks(s.ObjectMeta, s.Data[corev1.ServiceAccountRootCAKey]) {
				return fmt.Errorf("the Secret %s/%s lacks it", s.Namespace, s.Name)
			}
		}
		return err
	})
}

// TokenSecrets returns the Secrets that hold a service account's token. No kubelet renews those.
func (a *API) TokenSecrets(ctx context.Context) ([]corev1.Secret, error) {
	list, err := a.CoreV1().Secrets("").List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)})
	return list.Items, err
}

// ReissueToken returns the change that has the controller manager sign a token Secret anew, and marks it so.
func (a *API) ReissueToken(secret corev1.Secret, mark string, timeout time.Duration) engine.Change {
	name, secrets := secret.Namespace+"/"+secret.Name, a.CoreV1().Secrets(secret.Namespace)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}},"data":{%q:null}}`, RotatedMark, mark, corev1.ServiceAccountTokenKey)
	return engine.Change{Summary: "issue a new token into the Secret " + name, Kind: engine.Disruptive, Apply: func(ctx context.Context, _ engine.Target) error {
		err := Retry(ctx, "the Secret "+name, func(ctx context.Context) error {
			_, err := secrets.Patch(ctx, secret.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			return IgnoreNotFound(err)
		})
		if err != nil {
			return err
		}
		return engine.Await(ctx, "the new token of "+name, timeout, func(ctx context.Context) error {
			live, err := secrets.Get(ctx, secret.Name, metav1.GetOptions{})
			if err == nil && len(live.Data[corev1.ServiceAccountTokenKey]) == 0 {
				return errors.New("the controller manager has not signed one")
			}
			return IgnoreNotFound(err)
		})
	}}
}

// Now returns a time by the API's clock, which all pods made so far have reached and no later one has.
// The API counts whole seconds, so it waits until that second is over.
func (a *API) Now(ctx context.Context) (now time.Time, err error) {
	err = Retry(ctx, "a request for its time", func(ctx context.Context) error {
		trial := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "spray-"}}
		made, err := a.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return err
		}
		if now = cmp.Or(now, made.CreationTimestamp.Time); !made.CreationTimestamp.After(now) {
			return errors.New("its clock is still in the same second")
		}
		return nil
	})
	return now, err
}
