package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// These are folders of the API's keys.
var (
	// placements say which machines there are, and which addresses and disks are in use on them.
	placements = []string{
		"minions/", "csinodes/", "volumeattachments/",
		"crd.projectcalico.org/ipamblocks/", "crd.projectcalico.org/ipamhandles/", "crd.projectcalico.org/blockaffinities/",
		"cilium.io/ciliumnodes/", "cilium.io/ciliumendpoints/", "cilium.io/ciliumidentities/",
	}
	endpoints = []string{"services/endpoints/", "endpointslices/"}
	// keepers keep a number of pods running.
	keepers = []string{"replicasets/", "statefulsets/", "daemonsets/", "controllers/"}
)

// WithPodsOf returns a copy of the snapshot that knows what runs where as a later snapshot does: the Nodes, the pods of
// its own ReplicaSets, StatefulSets and DaemonSets, and their addresses and disks. An upgrade has replaced those pods,
// and the kubelets would stop every one that the restored data does not know. The caller closes it.
func (s *Snapshot) WithPodsOf(later *Snapshot) (*Snapshot, error) {
	laterDB, laterFile, err := later.writable()
	if err != nil {
		return nil, err
	}
	defer laterFile.Close() //nolint:errcheck // nothing in it is kept
	defer laterDB.Close()   //nolint:errcheck // likewise
	db, file, err := s.writable()
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // likewise
	err = laterDB.View(func(from *bolt.Tx) error {
		return db.Update(func(to *bolt.Tx) error {
			return carryPods(from.Bucket([]byte("key")), to.Bucket([]byte("key")), s.Revision)
		})
	})
	if err = errors.Join(err, db.Close()); err != nil {
		return nil, err
	}
	return Receive(os.TempDir(), func(w io.Writer) error {
		sum := sha256.New()
		if _, err := io.Copy(io.MultiWriter(w, sum), file); err != nil {
			return err
		}
		_, err := w.Write(sum.Sum(nil))
		return err
	})
}

// writable opens a copy of the database, and returns a handle of its file that outlasts it.
func (s *Snapshot) writable() (*bolt.DB, *os.File, error) {
	file, second, err := nameless(os.TempDir(), func(w io.Writer) error {
		_, err := io.CopyN(w, s.Reader(), s.Size-s.Size%sector)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	db, err := bolt.Open(file.Name(), 0o600, &bolt.Options{
		Timeout: time.Second, NoSync: true, NoFreelistSync: true, OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	if err != nil {
		_ = second.Close()
	}
	return db, second, err
}

// objects is the newest state of the API's keys, by their names below its prefix.
type objects map[string]*object

type object struct {
	// revisions are all of its entries in the history. The last has its value, unless it is deleted.
	revisions [][]byte
	deleted   bool
	// uid and controller are empty unless it is in protobuf, and not encrypted.
	uid, controller types.UID
}

func within(name string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name, folder) })
}

func readObjects(history *bolt.Bucket) (objects, error) {
	byKey, prefix := objects{}, ""
	err := history.ForEach(func(revision, value []byte) error {
		var kv mvccpb.KeyValue
		if err := kv.Unmarshal(value); err != nil {
			return err
		}
		if before, found := strings.CutSuffix(string(kv.Key), "/namespaces/kube-system"); found && (prefix == "" || len(before) < len(prefix)) {
			prefix = before + "/"
		}
		o := &object{deleted: len(revision) > revisionSize}
		if earlier := byKey[string(kv.Key)]; earlier != nil {
			o.revisions = earlier.revisions
		}
		o.revisions, byKey[string(kv.Key)] = append(o.revisions, bytes.Clone(revision)), o
		var envelope runtime.Unknown
		var head metav1.PartialObjectMetadata
		if encoded, ok := bytes.CutPrefix(kv.Value, []byte("k8s\x00")); ok && envelope.Unmarshal(encoded) == nil && head.Unmarshal(envelope.Raw) == nil {
			o.uid = head.UID
			if c := metav1.GetControllerOf(&head); c != nil {
				o.controller = c.UID
			}
		}
		return nil
	})
	all := objects{}
	for key, o := range byKey {
		if name, found := strings.CutPrefix(key, prefix); found {
			all[name] = o
		}
	}
	return all, err
}

func carryPods(from, to *bolt.Bucket, revision int64) error {
	later, laterErr := readObjects(from)
	own, err := readObjects(to)
	if err = errors.Join(err, laterErr); err != nil {
		return err
	}
	isKeeper := map[types.UID]bool{}
	for name, o := range own {
		if within(name, keepers...) && o.uid != "" {
			isKeeper[o.uid] = true
		}
	}
	exists := func(o *object) bool { return o != nil && !o.deleted }
	follows := func(name string, o *object) bool {
		return within(name, placements...) || within(name, "pods/") && isKeeper[o.controller] || within(name, endpoints...) && exists(own[name]) && exists(later[name])
	}
	for name, o := range own {
		if !follows(name, o) && (!exists(later[name]) || !follows(name, later[name])) {
			continue
		}
		for _, entry := range o.revisions {
			if err := to.Delete(entry); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(later)) {
		o := later[name]
		if o.deleted || !follows(name, o) {
			continue
		}
		var kv mvccpb.KeyValue
		if err := kv.Unmarshal(from.Get(o.revisions[len(o.revisions)-1])); err != nil {
			return err
		}
		revision++
		entry, err := (&mvccpb.KeyValue{Key: kv.Key, Value: kv.Value, CreateRevision: revision, ModRevision: revision, Version: 1}).Marshal()
		if err == nil {
			err = to.Put(append(binary.BigEndian.AppendUint64(nil, uint64(revision)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...), entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
