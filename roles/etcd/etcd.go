// Package etcd runs etcd as a systemd service, with mutual TLS.
package etcd

import (
	"context"
	_ "embed"
	"maps"
	"net/netip"
	"path"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
)

const (
	unit     = steps.Unit("etcd.service")
	unitFile = "/etc/systemd/system/etcd.service"
	// bootstrapFile is on a tmpfs, so that no reboot leaves a member able to found a cluster.
	bootstrapFile = "/run/etcd-bootstrap.env"
)

//go:embed etcd.service
var unitText string

type unitData struct{ Program, DataDir, EnvFile, BootstrapFile string }

var renderUnit = render.Template[unitData](unitText)

// Role is etcd on all of its hosts.
type Role struct {
	Cluster   *spec.Cluster
	Client    *cluster.Etcd
	Authority pki.Pair
	// Founders are the members of a cluster that is being made, as in cluster.Founding.
	Founders map[string]string
	// Members are those that ran when the cluster was surveyed. They keep their names.
	Members *cluster.EtcdState
}

// Download returns the step that stages etcd's programs.
func Download(h *spec.Host) steps.Download {
	return artifact.Download(h, h.Downloads.Etcd, h.Paths.Bin)
}

func advertised(h *spec.Host) netip.Addr {
	if h.Etcd.AdvertiseIP.IsValid() {
		return h.Etcd.AdvertiseIP
	}
	return h.AccessIP
}

func url(address netip.Addr, port uint16) string {
	return "https://" + netip.AddrPortFrom(address, port).String()
}

// PeerURL is where the other members reach h.
func PeerURL(h *spec.Host) string { return url(advertised(h), cluster.EtcdPeerPort) }

// Endpoints are where clients reach the members.
func Endpoints(c *spec.Cluster) []string {
	var endpoints []string
	for _, h := range c.EtcdHosts() {
		if advertised(h).IsValid() {
			endpoints = append(endpoints, url(advertised(h), cluster.EtcdClientPort))
		}
	}
	return endpoints
}

// Founders returns the first members of a new cluster.
func Founders(c *spec.Cluster) map[string]string {
	founders := map[string]string{}
	for _, h := range c.EtcdHosts() {
		founders[Role{Members: &cluster.EtcdState{}}.name(h)] = PeerURL(h)
	}
	return founders
}

func (r Role) name(h *spec.Host) string {
	for name, peerURL := range r.Founders {
		if peerURL == PeerURL(h) && h.Etcd.MemberName == "" {
			return name
		}
	}
	if h.Etcd.MemberName != "" {
		return h.Etcd.MemberName
	}
	if m := r.Members.Member(h.Name, PeerURL(h)); m != nil && m.Name != "" {
		return m.Name
	}
	return h.NodeName
}

// Keys returns the steps that store the authority and etcdctl's certificate.
func (r Role) Keys(h *spec.Host) []engine.Step {
	return []engine.Step{
		steps.Directory{Path: cluster.EtcdCertDir, Mode: 0o700},
		cluster.EtcdPair("ca").Holding(r.Authority),
		cluster.Certificate{Files: adminPair(h.Machine), Authority: r.Authority, Request: request("etcd-admin-" + h.NodeName)},
	}
}

func adminPair(m spec.Machine) cluster.PairFiles { return cluster.EtcdPair("admin-" + m.Name) }

// request is for a certificate that lasts as long as an authority: no kubeadm command renews these.
func request(name string, names ...string) pki.Request {
	const year = 365 * 24 * time.Hour
	return pki.Request{CommonName: name, Names: names, Validity: 10 * year, RenewBefore: year / 12}
}

// ClientName names the files of the API server's certificate, which are called the same on every control plane.
const ClientName = "apiserver-client"

// ClientCertificate is that certificate.
func ClientCertificate(authority pki.Pair) cluster.Certificate {
	return cluster.Certificate{Files: cluster.EtcdPair(ClientName), Authority: authority, Request: request("kube-apiserver-etcd-client")}
}

// Service returns the steps that make h a running, voting member.
func (r Role) Service(h *spec.Host) []engine.Step {
	service := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		// A member's certificate names only its own host, so that no other changes when one comes or goes.
		names := append([]string{"localhost", "127.0.0.1", "::1", h.NodeName, h.IP.String(), h.AccessIP.String(),
			advertised(h).String(), listening(h).String()}, h.Etcd.CertNames...)
		files, err := cluster.CertificateFiles(ctx, host, cluster.Certificate{
			Files: cluster.EtcdPair("member-" + h.Name), Authority: r.Authority, Request: request("etcd-member-"+h.NodeName, names...),
		})
		if err != nil {
			return nil, err
		}
		running := r.Members.Member(h.Name, "")
		return steps.Service{
			Name:    "etcd",
			Process: unit,
			Files: append(files,
				steps.File{Path: cluster.EtcdEnvFile, Content: r.env(h), Mode: 0o640},
				steps.File{Path: unitFile, Content: renderUnit(unitData{
					render.UnitPath(path.Join(h.Paths.Bin, "etcd")), render.UnitPath(h.Paths.EtcdData), cluster.EtcdEnvFile, bootstrapFile,
				})}),
			Programs: []steps.Download{Download(h)},
			Prepare:  r.admission(h),
			Healthy:  func(ctx context.Context, _ engine.Observer) error { return r.Client.Serves(ctx, h.Name) },
			// Once the last member runs a new minor, the data is no longer the old one's to read.
			OneWay:  running != nil && !running.Version.SameLine(h.Release.Etcd),
			Timeout: r.Cluster.StartTimeout,
		}.Plan(ctx, host)
	})
	return []engine.Step{service, steps.Purge{Paths: []string{bootstrapFile}}, r.promotion(h)}
}

func listening(h *spec.Host) netip.Addr {
	if h.Etcd.ListenIP.IsValid() {
		return h.Etcd.ListenIP
	}
	return h.IP
}

// env lists no other member: a member with data knows them, and one without must not guess.
func (r Role) env(h *spec.Host) []byte {
	authority, member, admin := cluster.EtcdPair("ca").Cert, cluster.EtcdPair("member-"+h.Name), adminPair(h.Machine)
	loopback := "https://" + cluster.Loopback(cluster.EtcdClientPort)
	clientURLs := url(listening(h), cluster.EtcdClientPort)
	if !listening(h).IsUnspecified() && !listening(h).IsLoopback() {
		clientURLs += "," + loopback
	}
	env := map[string]string{
		"ETCD_NAME":                        r.name(h),
		"ETCD_DATA_DIR":                    h.Paths.EtcdData,
		"ETCD_LISTEN_CLIENT_URLS":          clientURLs,
		"ETCD_LISTEN_PEER_URLS":            url(listening(h), cluster.EtcdPeerPort),
		"ETCD_ADVERTISE_CLIENT_URLS":       url(advertised(h), cluster.EtcdClientPort),
		"ETCD_INITIAL_ADVERTISE_PEER_URLS": PeerURL(h),
		"ETCD_INITIAL_CLUSTER_STATE":       "existing",
		"ETCDCTL_API":                      "3",
		"ETCDCTL_ENDPOINTS":                loopback,
		"ETCDCTL_CACERT":                   authority,
		"ETCDCTL_CERT":                     admin.Cert,
		"ETCDCTL_KEY":                      admin.Key,
	}
	if !release.EtcdTraits(h.Release.Etcd).NeedsAPIVariable {
		delete(env, "ETCDCTL_API")
	}
	for _, prefix := range []string{"ETCD_", "ETCD_PEER_"} {
		env[prefix+"TRUSTED_CA_FILE"], env[prefix+"CLIENT_CERT_AUTH"] = authority, "true"
		env[prefix+"CERT_FILE"], env[prefix+"KEY_FILE"] = member.Cert, member.Key
	}
	maps.Copy(env, h.Etcd.Env)
	return envFile(env)
}

func envFile(env map[string]string) []byte {
	var file []byte
	for _, name := range slices.Sorted(maps.Keys(env)) {
		file = append(file, render.EnvLine(name, env[name])...)
	}
	return file
}

// Teardown returns the steps that remove the member and its data. Snapshots stay, wherever they are.
func Teardown(m spec.Machine) []engine.Step {
	paths := []string{unitFile, bootstrapFile, cluster.EtcdEnvFile, path.Join(m.Paths.EtcdData, "member")}
	return []engine.Step{unit.Stopped(), steps.Purge{Paths: paths}, steps.RemoveIfEmpty{m.Paths.EtcdData}}
}

// RemoveCertificates returns the steps that remove etcd's certificates, which control planes have too.
func RemoveCertificates() []engine.Step {
	var paths []string
	for _, name := range []string{"ca", ClientName, "member-*", "admin-*", "node-*"} {
		paths = append(paths, cluster.EtcdPair(name).Cert, cluster.EtcdPair(name).Key)
	}
	return []engine.Step{steps.Purge{Paths: paths}, steps.RemoveIfEmpty{cluster.EtcdCertDir, path.Dir(cluster.EtcdCertDir)}}
}
