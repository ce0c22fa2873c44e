package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/spray/spray/internal/pki"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// fails wants an error with that part, or for "" no error.
func fails(t *testing.T, err error, part string) {
	t.Helper()
	if (err == nil) != (part == "") || err != nil && !strings.Contains(err.Error(), part) {
		t.Fatalf("error = %v, want %q", err, part)
	}
}

// stored is a ConfigMap as an API server writes it.
func stored(key, value string) string {
	raw := must((&corev1.ConfigMap{Data: map[string]string{key: value}}).Marshal())
	return "k8s\x00" + string(must((&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, Raw: raw}).Marshal()))
}

// snapshot returns a database with its hash.
func snapshot(t *testing.T) []byte {
	return snapshotOf(t, [][2]string{
		{"/registry/namespaces/kube-system", "k8s"},
		{"/registry/configmaps/kube-system/kubeadm-config", stored("ClusterConfiguration", "kubernetesVersion: v1.33.1")},
		{"/registry/configmaps/kube-system/kubeadm-config", stored("ClusterConfiguration",
			"clusterName: prod\nkubernetesVersion: v1.34.3\nnetworking: {dnsDomain: k8s.test, podSubnet: 10.1.0.0/16, serviceSubnet: 10.2.0.0/16}")},
		{"/registry/configmaps/kube-system/extension-apiserver-authentication", stored("client-ca-file", "the CA")},
		{"/registry/secrets/a/rewritten", "k8s:enc:aescbc:v1:old:\xff\xfe"},
		{"/registry/secrets/a/deleted", "k8s:enc:aescbc:v1:older:\xff"},
		{"/registry/secrets/a/rewritten", "k8s:enc:secretbox:v1:key1:\xff:"},
		{"/registry/secrets/a/remote", "k8s:enc:kms:v2:vault:\x00"},
		{"/registry/secrets/a/deleted", ""},
	})
}

// snapshotOf returns a database with that history, in which an empty value is a deletion.
func snapshotOf(t *testing.T, history [][2]string) []byte {
	file := filepath.Join(t.TempDir(), "db")
	db := must(bolt.Open(file, 0o600, &bolt.Options{NoSync: true, NoGrowSync: true}))
	fails(t, db.Update(func(tx *bolt.Tx) error {
		keys := must(tx.CreateBucket([]byte("key")))
		err := must(tx.CreateBucket([]byte("cluster"))).Put([]byte("clusterVersion"), []byte("3.6.0"))
		for i, write := range history {
			revision := append(binary.BigEndian.AppendUint64(nil, uint64(i+2)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
			if write[1] == "" {
				revision = append(revision, 't')
			}
			err = errors.Join(err, keys.Put(revision, must((&mvccpb.KeyValue{Key: []byte(write[0]), Value: []byte(write[1])}).Marshal())))
		}
		return err
	}), "")
	var content bytes.Buffer
	fails(t, errors.Join(db.View(func(tx *bolt.Tx) error { _, err := tx.WriteTo(&content); return err }), db.Close()), "")
	sum := sha256.Sum256(content.Bytes())
	return append(content.Bytes(), sum[:]...)
}

func sample(t *testing.T) *Backup {
	s := must(Receive(t.TempDir(), func(w io.Writer) error { _, err := w.Write(snapshot(t)); return err }))
	t.Cleanup(s.Close)
	pair := func(name string) pki.Pair {
		return pki.Pair{Cert: []byte(name + " certificate"), Key: []byte(name + " key")}
	}
	return &Backup{
		Snapshot: s, Taken: time.Unix(1_700_000_000, 0), Encryption: []byte("the configuration"),
		Keys: pki.Keys{Cluster: pair("cluster"), FrontProxy: pair("proxy"), Etcd: pair("etcd"), ServiceAccount: pair("tokens")},
	}
}

func packed(t *testing.T) []byte {
	var file bytes.Buffer
	fails(t, sample(t).pack(&file), "")
	return file.Bytes()
}

func written(t *testing.T, content []byte) string {
	file := filepath.Join(t.TempDir(), "backup")
	fails(t, os.WriteFile(file, content, 0o644), "")
	return file
}

func opened(t *testing.T, content []byte) (*Backup, error) {
	b, err := Open(written(t, content))
	if err == nil {
		t.Cleanup(b.Close)
	}
	return b, err
}

func TestABackupReadsBack(t *testing.T) {
	want, file := sample(t), written(t, nil)
	t.Setenv("TMPDIR", filepath.Dir(file))
	fails(t, want.Write(file, false), "")
	got := must(Open(file))
	defer got.Close()
	same(t, must(os.Stat(file)).Mode(), 0o600)
	same(t, len(must(os.ReadDir(filepath.Dir(file)))), 1)
	same(t, got.Keys, want.Keys)
	same(t, got.Encryption, want.Encryption)
	same(t, got.Taken, want.Taken)
	same(t, must(io.ReadAll(got.Reader())), must(io.ReadAll(want.Reader())))
}

func TestASnapshotTellsOfItsCluster(t *testing.T) {
	b := must(opened(t, snapshot(t)))
	same(t, []bool{b.Plain, b.Hashed, b.HasObjects}, []bool{true, true, true})
	same(t, b.Revision, 10)
	same(t, []string{b.Etcd.Line(), b.Kubernetes.String(), b.Name, b.DNSDomain, b.Pods.String(), b.Services.String(), string(b.CAs)},
		[]string{"3.6", "v1.34.3", "prod", "k8s.test", "10.1.0.0/16", "10.2.0.0/16", "the CA"})
	same(t, b.Undecryptable(nil), []string{"kms:vault", "secretbox:key1"})
	same(t, b.Undecryptable([]byte("resources: [{providers: [{aescbc: {keys: [{name: key1}]}}, {kms: {name: vault}}, {identity: {}}]}]")), []string{"secretbox:key1"})
	same(t, b.Undecryptable([]byte("resources: [{providers: [{secretbox: {keys: [{name: key0}, {name: key1}]}}]}]")), []string{"kms:vault"})
}

func TestEveryCutAndEveryFlippedByteIsRefused(t *testing.T) {
	const gzipHeader = 10 // its time and system bear on nothing
	whole := packed(t)
	unpack := func(content []byte) error {
		return new(Backup).unpack(bytes.NewReader(content), func(r io.Reader) error { _, err := io.Copy(io.Discard, r); return err })
	}
	plain := func(content []byte) []byte { return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(content))))) }
	fails(t, unpack(whole), "")
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 0x10
		if unpack(whole[:i]) == nil || i >= gzipHeader && unpack(flipped) == nil && !bytes.Equal(plain(flipped), plain(whole)) {
			t.Fatalf("damage at byte %d of %d passes", i, len(whole))
		}
	}
	_, err := opened(t, whole[:len(whole)/2])
	fails(t, err, "cut short")
}

func TestADamagedSnapshotIsRefused(t *testing.T) {
	whole := snapshot(t)
	bare := whole[:len(whole)-sha256.Size]
	flipped, zeroed := slices.Clone(whole), slices.Clone(bare)
	flipped[len(flipped)/2] ^= 1
	clear(zeroed[2*os.Getpagesize():])
	for want, content := range map[string][]byte{
		"does not match its hash": flipped, "whole pages": whole[:len(whole)-1], "it has": bare[:len(bare)-os.Getpagesize()],
		"pages are damaged": zeroed, "neither a backup": []byte("all:\n  hosts:\n    cp1:\n"), "neither": nil,
	} {
		_, err := opened(t, content)
		fails(t, err, want)
	}
	same(t, must(opened(t, bare)).Hashed, false)
}

// repacked edits the members of an archive. A member for which edit returns nil is dropped.
func repacked(t *testing.T, edit func(name string, content []byte) []byte) []byte {
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	from, to := tar.NewReader(must(gzip.NewReader(bytes.NewReader(packed(t))))), tar.NewWriter(zipped)
	for header, err := from.Next(); err == nil; header, err = from.Next() {
		if content := edit(header.Name, must(io.ReadAll(from))); content != nil {
			header.Size = int64(len(content))
			fails(t, to.WriteHeader(header), "")
			must(to.Write(content))
		}
	}
	fails(t, errors.Join(to.Close(), zipped.Close()), "")
	return file.Bytes()
}

func TestAnEditedArchiveIsRefused(t *testing.T) {
	for _, c := range []struct {
		member  string
		content []byte
		want    string
	}{
		{"none", nil, ""},
		{MarkName, []byte("2\n"), "use a newer spray"},
		{MarkName, nil, "neither a backup"},
		{"sa.key", []byte("another"), `"sa.key" does not match`},
		{"sa.key", nil, "missing"},
		{SnapshotName, nil, "missing"},
		{SumsName, nil, "does not match"},
	} {
		_, err := opened(t, repacked(t, func(name string, content []byte) []byte {
			if name == c.member {
				return c.content
			}
			return content
		}))
		fails(t, err, c.want)
	}
}

func TestOnlyABackupIsReplaced(t *testing.T) {
	dir := t.TempDir()
	for file, want := range map[string]string{
		filepath.Join(dir, "new"): "", written(t, nil): "", written(t, packed(t)): "",
		dir: "not a regular file", filepath.Join(dir, "a", "b"): "no such file", written(t, snapshot(t)): "choose another name",
	} {
		_, err := Replaceable(file, true)
		fails(t, err, want)
	}
	earlier := written(t, packed(t))
	same(t, string(must(Replaceable(earlier, true))), "cluster certificate")
	fails(t, sample(t).Write(earlier, false), "add --overwrite")
}

func TestAFailedWriteLeavesTheOldBackup(t *testing.T) {
	old := packed(t)
	b, file := sample(t), written(t, old)
	must(b.file.WriteAt([]byte("rot"), 5000))
	fails(t, b.Write(file, true), "does not read back")
	same(t, must(os.ReadFile(file)), old)
	same(t, len(must(os.ReadDir(filepath.Dir(file)))), 1)
}
