package addons

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
)

const (
	// ownerMark is on each object that an add-on has made or adopted, and names the add-on. It is also a record's type.
	ownerMark = layout.AddonMark
	// recordLabel is on the records of every format, so that a later one is noticed.
	recordLabel  = "spray/addon"
	recordPrefix = "spray-addon-"
	recordKey    = "record.json.gz"
	// recordRoom is what a Secret can hold, with some to spare.
	recordRoom = 900 << 10
)

// record is what the cluster knows of one add-on. It is written before what it describes, so a run that is cut short loses nothing.
type record struct {
	Name    string `json:"name"`
	Lasting bool   `json:"lasting,omitempty"`
	// Place is the add-on's position among those of the inventory. They are removed from the last to the first.
	Place   int         `json:"place"`
	Objects []addon.Ref `json:"objects,omitempty"`
	// Jobs has a digest of each Job that has completed. One that cleans up after itself is not run again.
	Jobs    map[string]string `json:"jobs,omitempty"`
	Files   []keptFile        `json:"files,omitempty"`
	Release *keptRelease      `json:"release,omitempty"`
	// Marks identifies the secrets in the release's manifest, under the number of its revision.
	Marks map[int]secret.Marks `json:"marks,omitempty"`
}

// keptFile is a remote file in a record. It saves a rerun the download, and keeps a change at its source from being applied unasked.
type keptFile struct {
	Key     string `json:"key"`
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Sum     string `json:"sum"`
	Content string `json:"content,omitempty"` // empty if the record has no room for it
}

type keptRelease struct {
	Namespace string `json:"namespace"`
	// Inputs is a digest of the chart and values from which helm made Revision. It is empty while helm is at work.
	Inputs   string `json:"inputs,omitempty"`
	Revision int    `json:"revision,omitempty"`
}

type records struct {
	mu     sync.Mutex
	byName map[string]record
}

// allRecords returns the records of all add-ons. It reads them once: the run's lock keeps others from writing.
func (in *Installer) allRecords(ctx context.Context) (*records, error) {
	return in.records.get(struct{}{}, func() (*records, error) {
		secrets, err := in.API.CoreV1().Secrets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: recordLabel})
		if err != nil {
			return nil, fmt.Errorf("read the records of the add-ons: %w", err)
		}
		all := &records{byName: map[string]record{}}
		for _, stored := range secrets.Items {
			if stored.Type != ownerMark {
				return nil, fmt.Errorf("a newer spray has written the Secret kube-system/%s; use that version", stored.Name)
			}
			var r record
			if err := unpack(stored.Data[recordKey], &r); err != nil {
				return nil, fmt.Errorf("the Secret kube-system/%s is damaged (%w); delete it, and the next run writes it again", stored.Name, err)
			}
			r.Name = strings.TrimPrefix(stored.Name, recordPrefix)
			all.byName[r.Name] = r
		}
		return all, nil
	})
}

func (all *records) list() []record {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Values(all.byName))
}

// record returns a copy of an add-on's record, which has no name if there is none.
func (in *Installer) record(ctx context.Context, name string) (record, error) {
	all, err := in.allRecords(ctx)
	if err != nil {
		return record{}, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	r := all.byName[name]
	r.Objects, r.Jobs = slices.Clone(r.Objects), maps.Clone(r.Jobs)
	return r, nil
}

// note returns the change that edits an add-on's record, if the edit makes a difference.
func (in *Installer) note(ctx context.Context, a addon.Addon, edit func(*record)) ([]engine.Change, error) {
	before, err := in.record(ctx, a.Name)
	after, _ := in.record(ctx, a.Name)
	if in.revise(&after, a, edit); err != nil || reflect.DeepEqual(before, after) {
		return nil, err
	}
	return []engine.Change{{Summary: "record " + a.Name, Kind: engine.Bookkeeping, Apply: func(ctx context.Context, _ engine.Target) error {
		return in.save(ctx, a, edit)
	}}}, nil
}

func (in *Installer) revise(r *record, a addon.Addon, edit func(*record)) {
	r.Name, r.Lasting = a.Name, a.Lasting
	if place := in.index(a.Name); place >= 0 {
		r.Place = place
	}
	edit(r)
}

func (in *Installer) save(ctx context.Context, a addon.Addon, edit func(*record)) error {
	r, err := in.record(ctx, a.Name)
	if err != nil {
		return err
	}
	in.revise(&r, a, edit)
	data, err := pack(r)
	if err != nil {
		return err
	}
	stored := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: recordPrefix + a.Name, Labels: map[string]string{recordLabel: a.Name}},
		Type:       ownerMark, Data: map[string][]byte{recordKey: data},
	}
	secrets := in.API.CoreV1().Secrets(metav1.NamespaceSystem)
	return in.write(ctx, a.Name, &r, func(ctx context.Context) error {
		_, err := secrets.Update(ctx, stored, metav1.UpdateOptions{})
		if apierrors.IsNotFound(err) {
			_, err = secrets.Create(ctx, stored, metav1.CreateOptions{})
		}
		return err
	})
}

func (in *Installer) forget(ctx context.Context, name string) error {
	return in.write(ctx, name, nil, func(ctx context.Context) error {
		return kube.IgnoreNotFound(in.API.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, recordPrefix+name, metav1.DeleteOptions{}))
	})
}

// write makes the request, after which the add-on has the record r, or none.
func (in *Installer) write(ctx context.Context, name string, r *record, request func(context.Context) error) error {
	all, err := in.allRecords(ctx)
	if err == nil {
		err = kube.Retry(ctx, "the record of "+name, request)
	}
	if err != nil {
		return err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if delete(all.byName, name); r != nil {
		all.byName[name] = *r
	}
	return nil
}

func pack[T any](value T) ([]byte, error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if err := json.NewEncoder(w).Encode(value); err != nil {
		return nil, err
	}
	err := w.Close()
	return packed.Bytes(), err
}

func unpack[T any](packed []byte, into *T) error {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	return json.NewDecoder(r).Decode(into)
}
