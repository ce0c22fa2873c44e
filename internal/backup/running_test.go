package backup

import (
	"errors"
	"io"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

func TestAnOlderSnapshotLearnsWhatRunsNow(t *testing.T) {
	object := func(uid, controller types.UID) string {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}, Spec: corev1.PodSpec{NodeName: "worker1"}}
		if controller != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{UID: controller, Controller: new(true)}}
		}
		return "k8s\x00" + string(must((&runtime.Unknown{Raw: must(pod.Marshal())}).Marshal()))
	}
	open := func(history ...[2]string) *Snapshot {
		history = append(history, [2]string{"/own/namespaces/kube-system", "k8s"})
		s := must(Receive(t.TempDir(), func(w io.Writer) error { _, err := w.Write(snapshotOf(t, history)); return err }))
		t.Cleanup(s.Close)
		return s
	}
	before := open(
		[2]string{"/own/replicasets/a/web", object("web", "")}, [2]string{"/own/statefulsets/a/db", object("db", "")},
		[2]string{"/own/pods/a/web-1", object("1", "web")}, [2]string{"/own/pods/a/db-0", object("2", "db")},
		[2]string{"/own/pods/a/bare", object("3", "")}, [2]string{"/own/pods/a/job-1", object("4", "job")},
		[2]string{"/own/minions/stays", "old"}, [2]string{"/own/minions/removed", "old"}, [2]string{"/own/configmaps/a/edited", "old"},
		[2]string{"/own/endpointslices/a/web", "old"}, [2]string{"/own/endpointslices/a/deleted", "old"},
	)
	today := open(
		[2]string{"/own/pods/a/web-1", object("1", "web")}, [2]string{"/own/pods/a/web-1", ""}, [2]string{"/own/pods/a/web-2", object("5", "web")},
		[2]string{"/own/pods/a/db-0", object("6", "db")}, [2]string{"/own/pods/a/new-1", object("7", "new")}, [2]string{"/own/replicasets/a/new", object("new", "")},
		[2]string{"/own/minions/stays", "early"}, [2]string{"/own/minions/stays", "new"}, [2]string{"/own/minions/added", "new"}, [2]string{"/own/configmaps/a/edited", "new"},
		[2]string{"/own/endpointslices/a/web", "new"}, [2]string{"/own/endpointslices/a/deleted", ""}, [2]string{"/own/endpointslices/a/new", "new"},
	)
	merged := must(before.WithPodsOf(today))
	defer merged.Close()
	db, file, err := merged.writable()
	fails(t, err, "")
	got := map[string]string{}
	fails(t, errors.Join(db.View(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte("key")).ForEach(func(_, value []byte) error {
			var kv mvccpb.KeyValue
			err := kv.Unmarshal(value)
			got[strings.TrimPrefix(string(kv.Key), "/own/")] += string(kv.Value)
			return err
		})
	}), db.Close(), file.Close()), "")
	same(t, got, map[string]string{
		"namespaces/kube-system": "k8s", "replicasets/a/web": object("web", ""), "statefulsets/a/db": object("db", ""),
		"pods/a/web-2": object("5", "web"), "pods/a/db-0": object("6", "db"), "pods/a/bare": object("3", ""), "pods/a/job-1": object("4", "job"),
		"minions/stays": "new", "minions/added": "new", "configmaps/a/edited": "old", "endpointslices/a/web": "new", "endpointslices/a/deleted": "old",
	})
}
