package survey

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
)

// EtcdClusterID is the ID of an etcd cluster, in hex as etcdctl shows it. Each restore and recovery makes a new one.
// It is empty where it is unknown.
type EtcdClusterID string

// ReadEtcdClusters returns the cluster that each directory of data in dataDir belongs to, by the directory's name.
// It reads the head of the log, so the member need not run.
func ReadEtcdClusters(ctx context.Context, host engine.Observer, dataDir string) (map[string]EtcdClusterID, error) {
	out, err := host.Query(ctx, engine.Sh(`cd %s 2>/dev/null || exit 0
for d in %s %s*; do
	[ -d "$d" ] || continue
	for last in "$d"/wal/*.wal; do :; done
	echo "$(od -An -v -tx1 -N 128 "$last" 2>/dev/null | tr -d ' \n') $d"
done`, dataDir, layout.MemberDir, layout.AsidePrefix))
	clusters := map[string]EtcdClusterID{}
	for line := range strings.Lines(out) {
		head, dir, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		log, _ := hex.DecodeString(head) // a log that cannot be read names no cluster
		clusters[dir] = clusterOfLog(log)
	}
	return clusters, err
}

// clusterOfLog reads the metadata, which is the second record of each file of etcd's log.
// A record is a protobuf message after 8 bytes that hold its length, and its padding in the last.
func clusterOfLog(log []byte) EtcdClusterID {
	const typeField, dataField, metadataType, clusterField = 1, 3, 1, 2
	for len(log) >= 8 {
		size, padding := binary.LittleEndian.Uint64(log)&(1<<56-1), uint64(log[7]&7)
		if log = log[8:]; size+padding > uint64(len(log)) {
			break
		}
		numbers, texts := protoFields(log[:size])
		if metadata, _ := protoFields(texts[dataField]); numbers[typeField] == metadataType && metadata[clusterField] != 0 {
			return EtcdClusterID(fmt.Sprintf("%x", metadata[clusterField]))
		}
		log = log[size+padding:]
	}
	return ""
}

// protoFields returns a message's integers and byte strings by their field numbers, up to the first field of another type.
func protoFields(message []byte) (numbers map[uint64]uint64, texts map[uint64][]byte) {
	const integer, text = 0, 2
	numbers, texts = map[uint64]uint64{}, map[uint64][]byte{}
	for {
		tag, n := binary.Uvarint(message)
		value, m := binary.Uvarint(message[max(n, 0):])
		if n <= 0 || m <= 0 {
			return numbers, texts
		}
		switch message = message[n+m:]; {
		case tag&7 == integer:
			numbers[tag>>3] = value
		case tag&7 == text && value <= uint64(len(message)):
			texts[tag>>3], message = message[:value], message[value:]
		default:
			return numbers, texts
		}
	}
}

// EtcdCluster is the cluster of the data that the host's member runs on.
func (h *Host) EtcdCluster() EtcdClusterID { return h.Etcd.Clusters[layout.MemberDir] }
