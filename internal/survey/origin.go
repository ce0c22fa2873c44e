package survey

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/settings"
)

// inventoryFile holds the path of the inventory with which spray installed a host.
const inventoryFile = steps.StateDir + "/inventory"

// Origin is what a host's own files say of its name and its cluster.
type Origin struct {
	// Inventory is the path of the inventory that it was installed from, if spray has noted that.
	Inventory string
	// Endpoints are addresses of its cluster's API, or on a host that has only etcd, of its member.
	Endpoints []string
	// Peers are the addresses of the API servers that its proxy knows, and of the members that its API server does.
	Peers []netip.AddrPort
	// Member is the inventory name under which it became an etcd member, if its settings tell.
	Member string

	nodeName string
	// server is the address at which its kubelet finds the API.
	server string
}

var (
	proxyUpstream = regexp.MustCompile(`(?m)^\s*server (?:[\w.-]+ )?(\S+:\d+)(?:[ ;]|$)`)
	memberFile    = regexp.MustCompile(`/member-(.+)\.pem$`)
)

func (h *Host) readOrigin(files map[string]engine.File) Origin {
	o := Origin{Inventory: strings.TrimSpace(string(files[inventoryFile].Content))}
	flags, _ := kubeletconfig.EnvFlags(string(files[path.Join(h.Paths.Config, "kubelet.env")].Content)) // the gate kubelet-flags reports it
	o.nodeName = strings.ToLower(settings.FromFlags(flags)["--hostname-override"])
	if config, err := clientcmd.Load(files[path.Join(h.Paths.Config, "kubelet.conf")].Content); err == nil {
		for _, c := range config.Clusters {
			o.server = etcdclient.HostPort(c.Server)
		}
	}
	etcd := parseEnv(files[layout.EtcdEnvFile].Content)
	if found := memberFile.FindStringSubmatch(etcd["ETCD_CERT_FILE"]); found != nil {
		o.Member = found[1]
	}

	switch {
	case o.BypassesProxy():
		o.Endpoints = []string{o.server}
	case flag(h.APIServer, "advertise-address") != "":
		o.Endpoints = []string{net.JoinHostPort(flag(h.APIServer, "advertise-address"), cmp.Or(flag(h.APIServer, "secure-port"), "6443"))}
	case h.Joined && len(h.Keys.Cluster.Key) == 0:
		proxyConfig := layout.NginxConfig
		if _, runs := files[h.haproxyManifest()]; runs {
			proxyConfig = layout.HAProxyConfig
		}
		for _, upstream := range proxyUpstream.FindAllSubmatch(files[proxyConfig].Content, -1) {
			o.Endpoints = append(o.Endpoints, string(upstream[1]))
			o.addPeer(string(upstream[1]))
		}
	case !h.Joined && etcd["ETCD_ADVERTISE_CLIENT_URLS"] != "":
		o.Endpoints = []string{etcdclient.HostPort(etcd["ETCD_ADVERTISE_CLIENT_URLS"])}
	}
	for member := range strings.SplitSeq(flag(h.APIServer, "etcd-servers"), ",") {
		o.addPeer(etcdclient.HostPort(member))
	}
	return o
}

func (h *Host) haproxyManifest() string { return path.Join(h.Paths.Manifests, "haproxy.yml") }

// BypassesProxy reports whether the host's kubelet finds the API on another host.
func (o Origin) BypassesProxy() bool {
	name, _, _ := net.SplitHostPort(o.server)
	return !slices.Contains([]string{"", "localhost", "127.0.0.1", "::1"}, name)
}

func (o *Origin) addPeer(address string) {
	if peer, err := netip.ParseAddrPort(address); err == nil && !peer.Addr().IsLoopback() {
		o.Peers = append(o.Peers, peer)
	}
}

// RecordInventory returns the step that notes a new host's inventory, so that a later question can name its cluster.
func RecordInventory(file string) engine.Step {
	return firstRecord("note the host's inventory", inventoryFile, []byte(file+"\n"))
}

// firstRecord returns the step that writes a file of spray's state, unless it is there.
func firstRecord(summary, file string, content []byte) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if found, err := host.Read(ctx, file); err != nil || len(found) > 0 {
			return nil, err
		}
		return []engine.Change{{Summary: summary, Kind: engine.Bookkeeping, Apply: steps.File{Path: file, Content: content}.Write}}, nil
	})
}

// KubeletName returns the node name that the host's kubelet runs under, or "".
func (h *Host) KubeletName() string {
	switch {
	case h.KubeletCert != nil:
		return nodeOf(h.KubeletCert)
	case h.Joined:
		return h.Origin.nodeName
	}
	return ""
}

// Installed reports whether spray, Kubespray or kubeadm has begun to make the host part of a cluster.
func (h *Host) Installed() bool {
	return h.Managed || h.Joined || h.installerFiles || h.APIServer != nil || h.OwnsEtcdData() || h.Keys.Cluster.Cert != nil || h.Keys.Etcd.Cert != nil
}

// installerSigns returns the first files that Kubespray puts on a host of each kind.
func (h *Host) installerSigns() []string {
	return []string{path.Join(h.Paths.Bin, "kubernetes-scripts"), path.Join(h.Paths.Bin, "etcd-scripts"), "/etc/containerd/cri-base.json", path.Join(h.Paths.Config, "kubelet.env")}
}

// InOtherCluster reports whether the host belongs to another cluster than the one with these keys. One that has lost its files does not.
func (h *Host) InOtherCluster(keys pki.Keys) bool {
	differs := func(has, clusters pki.Pair) bool {
		return validPEM(has.Cert) && validPEM(clusters.Cert) && !SameCA(has, clusters)
	}
	// With kubeadm's own layout, the kubelet's certificate is all that the survey finds.
	issuedElsewhere := !validPEM(h.Keys.Cluster.Cert) && h.KubeletCert != nil && validPEM(keys.Cluster.Cert) && !keys.Cluster.Signed(h.KubeletCert)
	return differs(h.Keys.Cluster, keys.Cluster) || differs(h.Keys.Etcd, keys.Etcd) || issuedElsewhere
}

// KnownToItsAPI reports whether the API that the host's kubelet uses answers, and has that node. It asks from the host, as the kubelet.
func (h *Host) KnownToItsAPI(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probe.Timeout)
	defer cancel()
	kubeconfig := path.Join(h.Paths.Config, "kubelet.conf")
	files, err := h.Target.Read(ctx, kubeconfig)
	if err != nil || h.Origin.server == "" {
		return false
	}
	client := pki.Client(files[kubeconfig].Content)
	if both, err := h.Target.Query(ctx, engine.Sh("cat %s", layout.KubeletCert)); err == nil {
		client = pki.Pair{Cert: []byte(both), Key: []byte(both)}
	}
	identity, err := tls.X509KeyPair(client.Cert, client.Key)
	if err != nil {
		return false
	}
	_, err = probe.Get(ctx, &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return h.Target.Dial(ctx, address) },
		// The server goes unchecked: nothing secret is sent, and a false answer only spares the host.
		TLSClientConfig:   &tls.Config{Certificates: []tls.Certificate{identity}, InsecureSkipVerify: true},
		DisableKeepAlives: true,
	}, "https://"+h.Origin.server+"/api/v1/nodes/"+url.PathEscape(nodeOf(identity.Leaf)))
	return err == nil
}

func nodeOf(kubelet *x509.Certificate) string {
	return strings.TrimPrefix(kubelet.Subject.CommonName, "system:node:")
}

// Describe returns a sentence that identifies the cluster in a question. Its name alone would not: most are called cluster.local.
func (r *State) Describe() string {
	if !r.Survey.Exists() {
		return "No cluster's keys were found on the hosts of " + r.Source.Path() + "."
	}
	text := "Cluster"
	if r.Live.Settings != nil && r.Live.Settings.Name != "" {
		text += " " + r.Live.Settings.Name
	}
	text += " of " + r.Source.Path()
	own := r.Survey.Reachable(func(h *Host) bool { return !h.InOtherCluster(r.Survey.Keys) })
	if planes := slices.DeleteFunc(slices.Clone(own), func(h *Host) bool { return !h.RanControlPlane() }); len(planes) > 0 {
		own = planes
	}
	text += describeEndpoints(own...) + describeCA(r.Survey.Keys)
	if oldest, _ := r.PlaneVersions(); !oldest.IsZero() {
		text += ", at " + oldest.String()
	}
	if r.Live.APIErr == nil {
		text += ", " + prose.Count(len(r.Live.Nodes), "node")
	}
	return text + "."
}

// DescribeOrigin names the cluster of a host by what the host itself says.
func DescribeOrigin(h *Host) string {
	text := "the cluster"
	if h.Origin.Inventory != "" {
		text += " of " + h.Origin.Inventory
	}
	return text + describeEndpoints(h) + describeCA(h.Keys)
}

func describeEndpoints(hosts ...*Host) string {
	var all []string
	for _, h := range hosts {
		all = append(all, h.Origin.Endpoints...)
	}
	if len(all) == 0 {
		return ""
	}
	return " at " + prose.Some(slices.Compact(slices.Sorted(slices.Values(all))), 3)
}

func describeCA(keys pki.Keys) string {
	if cert := cmp.Or(string(keys.Cluster.Cert), string(keys.Etcd.Cert)); cert != "" {
		return ", with the CA " + Fingerprint([]byte(cert))
	}
	return ""
}
