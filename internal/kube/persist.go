package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spray/spray/engine"
)

// Retry repeats a request through what passes by itself: an API server that restarts, a leader
// election, a conflicting write. A request that the API has judged and refused fails at once.
func Retry(ctx context.Context, what string, request func(context.Context) error) error {
	return engine.Await(ctx, "the API to take "+what, 90*time.Second, func(ctx context.Context) error {
		err := request(ctx)
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) {
			return engine.Permanent(err)
		}
		return err
	})
}

// IgnoreNotFound treats an object that is not there as deleted.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
