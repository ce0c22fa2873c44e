package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/cidrs"
	"github.com/spray/spray/internal/release"
)

// Snapshot is etcd's database in a local file, and what it says of its cluster. A zero field is unknown.
type Snapshot struct {
	Size   int64
	Digest string // SHA-256, of the whole file
	// Hashed says that it ends with a hash, which is right. A copy of a member's own file has none.
	Hashed   bool
	Revision int64
	// Etcd is only a line, such as 3.5.0.
	Etcd, Kubernetes release.Version

	// HasObjects says that it is a Kubernetes cluster's.
	HasObjects      bool
	Name, DNSDomain string
	Services, Pods  netip.Prefix
	// SecondServices and SecondPods are the IPv6 ranges of a dual-stack cluster.
	SecondServices, SecondPods netip.Prefix
	// CAs are those whose clients the API servers accepted, in PEM.
	CAs []byte
	// EncryptedWith names the keys that its objects need, as in "secretbox:key1".
	EncryptedWith []string

	file *os.File
}

// Reader returns a reader of the database from its start.
func (s *Snapshot) Reader() io.Reader { return io.NewSectionReader(s.file, 0, s.Size) }

// Close frees the file.
func (s *Snapshot) Close() { _ = s.file.Close() } // nothing that was written to it is kept

// Receive keeps what write produces in dir, in a file that has no name, and checks it.
func Receive(dir string, write func(io.Writer) error) (*Snapshot, error) {
	s, err := spool(dir, write)
	if err == nil && !s.Hashed {
		s.Close()
		return nil, errUnhashed
	}
	return s, err
}

var errUnhashed = errors.New("the snapshot does not end with its hash")

// spool is Receive for a database that may lack its hash.
func spool(dir string, write func(io.Writer) error) (*Snapshot, error) {
	file, second, err := nameless(dir, write)
	if err != nil {
		return nil, err
	}
	return inspect(file, second)
}

// nameless returns two handles of a new file that has no name, so that not even a killed run leaves it behind. Only the first can write.
func nameless(dir string, write func(io.Writer) error) (file, second *os.File, err error) {
	if file, err = os.CreateTemp(dir, ".spray-snapshot-*"); err != nil {
		return nil, nil, err
	}
	second, err = os.Open(file.Name())
	if err = errors.Join(err, os.Remove(file.Name())); err == nil {
		err = write(file)
	}
	if err != nil {
		_, _ = file.Close(), second.Close()
	}
	return file, second, err
}

const (
	sector       = 512 // pages are multiples of it
	revisionSize = 17  // a deletion's is one longer
)

// inspect checks and reads a snapshot. It takes two handles of one file, because bbolt closes its own.
func inspect(file, second *os.File) (*Snapshot, error) {
	defer second.Close() //nolint:errcheck // it was only read
	s := &Snapshot{file: file}
	err := s.checkHash()
	if err == nil {
		err = s.read(second)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Snapshot) checkHash() error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	s.Size = info.Size()
	rest := s.Size % sector
	if s.Hashed = rest == sha256.Size; rest != 0 && !s.Hashed {
		return errors.New("the snapshot is cut short: its size is not that of whole pages and a hash")
	}
	sum, reader := sha256.New(), s.Reader()
	if _, err := io.CopyN(sum, reader, s.Size-rest); err != nil {
		return err
	}
	stated, err := io.ReadAll(reader)
	if err == nil && s.Hashed && !bytes.Equal(stated, sum.Sum(nil)) {
		return errors.New("the snapshot does not match its hash")
	}
	sum.Write(stated)
	s.Digest = hex.EncodeToString(sum.Sum(nil))
	return err
}

func (s *Snapshot) read(file *os.File) (err error) {
	// bbolt maps the file, and trusts it.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("the snapshot's pages are damaged: %v", fault)
		}
	}()
	db, err := bolt.Open(file.Name(), 0o400, &bolt.Options{
		ReadOnly: true, Timeout: time.Second, OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	if err != nil {
		return fmt.Errorf("the snapshot cannot be opened: %w", err)
	}
	defer db.Close() //nolint:errcheck // it was only read
	return db.View(func(tx *bolt.Tx) error {
		if tx.Size() > s.Size {
			return fmt.Errorf("the snapshot is cut short: it has %d of its %d bytes", s.Size, tx.Size())
		}
		keys := tx.Bucket([]byte("key"))
		if keys == nil {
			return errors.New("the database is not etcd's")
		}
		if cluster := tx.Bucket([]byte("cluster")); cluster != nil {
			s.Etcd, _ = release.ParseVersion(string(cluster.Get([]byte("clusterVersion")))) // unknown stays zero
		}
		return s.readKeys(keys)
	})
}

var encrypted = regexp.MustCompile(`^k8s:enc:(\w+):v\d+:([^:]+):`)

// readKeys replays the history, which is in the order of its revisions.
func (s *Snapshot) readKeys(history *bolt.Bucket) error {
	var settings, authentication []byte
	needs := map[string]string{}
	err := history.ForEach(func(revision, value []byte) error {
		var kv mvccpb.KeyValue
		if len(revision) < revisionSize || kv.Unmarshal(value) != nil {
			return fmt.Errorf("the snapshot is damaged after revision %d", s.Revision)
		}
		s.Revision = int64(binary.BigEndian.Uint64(revision))
		switch {
		case bytes.HasSuffix(kv.Key, []byte("/namespaces/kube-system")):
			s.HasObjects = true
		case bytes.HasSuffix(kv.Key, []byte("/configmaps/kube-system/kubeadm-config")):
			settings = kv.Value
		case bytes.HasSuffix(kv.Key, []byte("/configmaps/kube-system/extension-apiserver-authentication")):
			authentication = kv.Value
		}
		if key := encrypted.FindSubmatch(kv.Value); key != nil {
			needs[string(kv.Key)] = string(key[1]) + ":" + string(key[2])
		} else {
			delete(needs, string(kv.Key))
		}
		return nil
	})
	s.EncryptedWith = slices.Compact(slices.Sorted(maps.Values(needs)))
	s.CAs = []byte(configMap(authentication)["client-ca-file"])
	s.readSettings(configMap(settings)["ClusterConfiguration"])
	return err
}

// configMap returns the data of a stored ConfigMap, or none if that is deleted or encrypted.
func configMap(stored []byte) map[string]string {
	var object corev1.ConfigMap
	_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(stored, nil, &object)
	return object.Data
}

func (s *Snapshot) readSettings(document string) {
	var config struct {
		ClusterName, KubernetesVersion string
		Networking                     struct{ DNSDomain, ServiceSubnet, PodSubnet string }
	}
	_ = yaml.Unmarshal([]byte(document), &config) // what cannot be read stays unknown, here and below
	s.Name, s.DNSDomain = config.ClusterName, config.Networking.DNSDomain
	s.Kubernetes, _ = release.ParseVersion(config.KubernetesVersion)
	s.Services, s.SecondServices = cidrs.Parse(config.Networking.ServiceSubnet)
	s.Pods, s.SecondPods = cidrs.Parse(config.Networking.PodSubnet)
}

// Undecryptable returns the keys that its objects need, and that an API server's encryption configuration lacks.
func (s *Snapshot) Undecryptable(configuration []byte) []string {
	type named struct{ Name string }
	var config struct {
		Resources []struct {
			Providers []map[string]struct {
				Name string // of a KMS
				Keys []named
			}
		}
	}
	_ = yaml.Unmarshal(configuration, &config) // a damaged one has no key
	has := map[string]bool{}
	for _, rule := range config.Resources {
		for _, provider := range rule.Providers {
			for kind, settings := range provider {
				for _, key := range append(settings.Keys, named{settings.Name}) {
					has[kind+":"+key.Name] = true
				}
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(s.EncryptedWith), func(key string) bool { return has[key] })
}
