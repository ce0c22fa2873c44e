package survey

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

// Host is what one machine holds of a cluster.
type Host struct {
	// Machine is as the inventory has it, except that its Paths are the directories that the host really uses.
	spec.Machine
	Target engine.Target
	// Err is why the host could not be surveyed. The fields below are then empty.
	Err error

	Facts  *facts.Facts
	BootID string
	// Managed says that spray has written to the host.
	Managed bool
	// Started has the services that spray has started. One that a run left half-changed is false.
	Started  map[string]bool
	Keys     pki.Keys // the parts that it has
	Founding *Founding
	Recovery *Recovery
	Rotation *Rotation
	LastHop  *LastHop
	EtcdData bool
	// EtcdPod is the container of its stacked member, or nil. EtcdService says that it has one outside a pod.
	EtcdPod     *corev1.Container
	EtcdService bool
	// Etcd is filled only where the inventory makes the host a member.
	Etcd EtcdFiles
	// Joined says that its kubelet has been set up. KubeletCert is that kubelet's identity, if it has one.
	Joined      bool
	KubeletCert *x509.Certificate
	// KubeletLacks has the files without which that kubelet would not start again, if they are missing.
	KubeletLacks []string
	// EtcdCert is its etcd member's identity, if it has one.
	EtcdCert *x509.Certificate
	// APIServer, ControllerManager and Scheduler are the containers of its static pods, or nil.
	APIServer, ControllerManager, Scheduler *corev1.Container
	// Runtimes has the one that its kubelet uses, or else those that it runs.
	Runtimes []spec.Runtime
	// TakenOver says that spray has replaced the files of another installer.
	TakenOver bool
	// ForeignFlags says that its kubelet still has the flags of another installer. KeptFlags are then all of
	// those, and afterwards the ones in layout.KeptFlagsFile.
	ForeignFlags bool
	KeptFlags    []string
	// Kept holds the other settings that stay while the inventory is silent.
	Kept   spec.Kept
	Origin Origin

	// wanted are the inventory's directories.
	wanted layout.Paths
	// etcdDataNamed says that a file of the cluster's names its etcd directory.
	etcdDataNamed  bool
	installerFiles bool
	kubeletConfig  []byte
	kubeadm        settings.Map
	certNames      []string
	defaults       spec.Defaults
	retired        []byte
	// runc is the one that spray has installed.
	runc release.Version
}

// Founding is the record from which a cluster is made. Every control plane holds it
// from before anything starts until etcd has formed, so that a rerun finishes the same founding.
type Founding struct {
	Keys pki.Keys `json:"keys"`
	// Members maps the names of etcd's first members to their peer URLs.
	Members map[string]string `json:"members"`
}

// Reachable reports whether the host has been surveyed.
func (h *Host) Reachable() bool { return h != nil && h.Err == nil }

// WhyUnreachable returns the text of Err for a sentence that has already said which host cannot be reached.
func (h *Host) WhyUnreachable() string {
	return strings.TrimPrefix(h.Err.Error(), fmt.Sprintf("%s is %v: ", h.Name, engine.ErrUnreachable))
}

// HasAddress reports whether one of the host's interfaces has that address.
func (h *Host) HasAddress(address netip.Addr) bool {
	return h.Reachable() && h.Facts.HasAddress(address)
}

// observe surveys the host. It looks in the inventory's directories, and again wherever the host's own files lead.
func (h *Host) observe(ctx context.Context) error {
	// The kubelet's unit leads to its settings, those to the manifests, and those to etcd's data.
	const maxReads = 4
	for look := 1; ; look++ {
		files, err := h.read(ctx)
		if err != nil {
			return err
		}
		used := h.usedPaths(files)
		if used == h.Paths || look == maxReads {
			return h.interpret(ctx, files)
		}
		*h = Host{Machine: h.Machine, Target: h.Target, wanted: h.wanted}
		h.Paths = used
	}
}

// read fills in what commands tell of the host, and returns its files.
func (h *Host) read(ctx context.Context) (map[string]engine.File, error) {
	p := h.Paths
	paths := slices.Concat(keptSources, directorySources, h.installerSigns(), []string{
		path.Join(p.Config, "kubelet.conf"), path.Join(p.Config, "kubelet-config.yaml"), layout.KubeadmConfigFile(p),
		layout.NginxConfig, layout.HAProxyConfig, h.haproxyManifest(),
		spec.EtcdMemberPair(h.Machine).Cert, layout.KubePair(p, "apiserver").Cert, steps.Original(path.Join(p.Config, "kubelet.env")), steps.Original(layout.EtcdEnvFile),
		layout.FoundingFile, layout.RecoveryFile, layout.KeptFlagsFile, layout.KeptNamesFile, inventoryFile,
		layout.DefaultsFile, layout.RotationFile, layout.RetiredFile, layout.LastHopFile,
		steps.LastGood(path.Join(p.Config, "kubelet.env")), steps.LastGood(path.Join(p.Config, "kubelet-config.yaml")),
	})
	for _, pair := range []layout.PairFiles{layout.KubePair(p, "ca"), layout.KubePair(p, "front-proxy-ca"), layout.EtcdCA(p), layout.ServiceAccountPair(p)} {
		paths = append(paths, pair.Cert, pair.Key)
	}
	// The secrets that the services run with are masked too, since their logs and command lines show them.
	// The inventory may have changed or dropped them.
	withSecrets := []string{path.Join(p.Config, "kubelet.env"), path.Join(p.Config, "kubelet-config.yaml"), layout.EtcdEnvFile, layout.ContainerdConfig}
	for _, pod := range []string{release.APIServer, release.ControllerManager, release.Scheduler, "etcd"} {
		withSecrets = append(withSecrets, layout.ManifestFile(p, pod))
		paths = append(paths, layout.ManifestFile(p, pod), steps.LastGood(layout.ManifestFile(p, pod)))
	}
	var files map[string]engine.File
	var g errgroup.Group
	g.Go(func() (err error) { h.Facts, err = facts.Gather(ctx, h.Target); return err })
	g.Go(func() error { return h.observeState(ctx) })
	g.Go(func() error { return h.observeEtcd(ctx) })
	g.Go(func() error { return steps.RecallSecrets(ctx, h.Target, withSecrets...) })
	g.Go(func() (err error) { files, err = h.Target.Read(ctx, paths...); return err })
	err := g.Wait()
	return files, err
}

// interpret fills in what follows from the files.
func (h *Host) interpret(ctx context.Context, files map[string]engine.File) (err error) {
	p := h.Paths
	ca, frontProxy, etcd, tokens := layout.KubePair(p, "ca"), layout.KubePair(p, "front-proxy-ca"), layout.EtcdCA(p), layout.ServiceAccountPair(p)
	apiServer, manager, scheduler := layout.ManifestFile(p, release.APIServer), layout.ManifestFile(p, release.ControllerManager), layout.ManifestFile(p, release.Scheduler)
	kubeletConfig, kubeletEnv := path.Join(p.Config, "kubelet-config.yaml"), path.Join(p.Config, "kubelet.env")
	member, etcdPod := spec.EtcdMemberPair(h.Machine), layout.ManifestFile(p, "etcd")
	has := func(file string) bool { _, found := files[file]; return found }

	if h.Joined = has(path.Join(p.Config, "kubelet.conf")) || has(kubeletEnv) && h.KubeletCert != nil; h.Joined {
		h.Runtimes = []spec.Runtime{kubeletRuntime(lastGood(files, kubeletEnv), lastGood(files, kubeletConfig))}
	} else if h.Runtimes, err = h.detectRuntimes(ctx); err != nil {
		return err
	}
	h.installerFiles, h.kubeadm = slices.ContainsFunc(h.installerSigns(), has), kubeadmSettings(files[layout.KubeadmConfigFile(p)].Content)
	h.Keys = pki.Keys{Cluster: certfile.From(ca, files), FrontProxy: certfile.From(frontProxy, files), Etcd: certfile.From(etcd, files), ServiceAccount: certfile.From(tokens, files)}
	h.TakenOver = len(files[steps.Original(kubeletEnv)].Content)+len(files[steps.Original(layout.EtcdEnvFile)].Content) > 0
	h.kubeletConfig = files[kubeletConfig].Content
	needed := []string{path.Join(p.Config, "kubelet.conf")}
	if h.Started["kubelet"] { // another installer's may do without these
		needed = append(needed, kubeletEnv, kubeletConfig, kubeletUnit)
	}
	if h.Joined {
		h.KubeletLacks = slices.DeleteFunc(needed, has)
	}
	if err := h.observeKubeletFlags(ctx, files[kubeletEnv].Content, files[layout.KeptFlagsFile].Content); err != nil {
		return err
	}
	h.EtcdCert, _ = pki.Leaf(files[member.Cert].Content) // absent on most hosts
	h.APIServer, h.ControllerManager, h.Scheduler = container(files, apiServer), container(files, manager), container(files, scheduler)
	h.EtcdPod, h.EtcdService = container(files, etcdPod), len(files[layout.EtcdEnvFile].Content) > 0
	h.certNames, h.Origin = h.keptNames(files), h.readOrigin(files)
	if record, ok := files[layout.RecoveryFile]; ok {
		if err := json.Unmarshal(record.Content, &h.Recovery); err != nil {
			return fmt.Errorf("%s is damaged (%w); delete it, and run `spray etcd restore` or `spray etcd recover` again", layout.RecoveryFile, err)
		}
	}
	if record, ok := files[layout.FoundingFile]; ok {
		if err := json.Unmarshal(record.Content, &h.Founding); err != nil {
			return fmt.Errorf("%s is damaged (%w); delete it, and clear the unfinished installation with `spray reset`", layout.FoundingFile, err)
		}
	}
	if record, ok := files[layout.RotationFile]; ok {
		if err := json.Unmarshal(record.Content, &h.Rotation); err != nil {
			return fmt.Errorf("%s is damaged (%w); copy it from another control plane or etcd host", layout.RotationFile, err)
		}
	}
	if json.Unmarshal(files[layout.LastHopFile].Content, &h.LastHop) != nil { // the other hosts have copies, and only an undo needs one
		h.LastHop = nil
	}
	h.defaults, h.retired = parseDefaults(files[layout.DefaultsFile].Content), files[layout.RetiredFile].Content
	if err := h.readKept(files); err != nil {
		return err
	}
	return h.observePrograms(ctx)
}

// observeState reads the boot ID, spray's own state, whether there is etcd data, and the kubelet's certificate.
func (h *Host) observeState(ctx context.Context) error {
	cmd := engine.Sh(`
read -r boot < /proc/sys/kernel/random/boot_id; echo "boot $boot"
for d in %s/v*; do [ ! -d "$d" ] || echo "state $d"; done
for f in %s/*; do if [ -s "$f" ]; then echo "started ${f##*/}"; elif [ -e "$f" ]; then echo "changing ${f##*/}"; fi; done
for f in %s/member/wal/*.wal; do [ ! -e "$f" ] || echo etcd; done
[ ! -e %s ] || sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' %s`, steps.StateRoot, steps.StartedDir, h.Paths.EtcdData, layout.KubeletCert, layout.KubeletCert)
	cmd.Script = listRunc + cmd.Script
	out, err := h.Target.Query(ctx, cmd)
	if err != nil {
		return err
	}
	h.Started, h.runc = map[string]bool{}, downloadedRunc(out)
	for line := range strings.Lines(out) {
		switch kind, value, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case kind == "boot":
			h.BootID = value
		case kind == "started", kind == "changing":
			h.Started[value] = kind == "started"
		case kind == "etcd":
			h.EtcdData = true
		case kind == "state" && value == steps.StateDir:
			h.Managed = true
		case kind == "state":
			return fmt.Errorf("a newer spray has written %s; use that version", value)
		}
	}
	h.KubeletCert, _ = pki.Leaf([]byte(out)) // absent before it joins
	return nil
}

// container reads a static pod's manifest, or the last good one if a run was cut short
// while it replaced it. It returns nil where both are absent or broken.
func container(files map[string]engine.File, manifest string) *corev1.Container {
	for _, file := range []string{manifest, steps.LastGood(manifest)} {
		var pod corev1.Pod
		if yaml.Unmarshal(files[file].Content, &pod) == nil && len(pod.Spec.Containers) > 0 {
			return &pod.Spec.Containers[0]
		}
	}
	return nil
}

// flag returns the value that a container's program gets for --name.
func flag(c *corev1.Container, name string) (value string) {
	if c == nil {
		return ""
	}
	for _, arg := range slices.Concat(c.Command, c.Args) {
		if v, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			value = v
		}
	}
	return value
}

// ProgramVersion asks an installed program for its version. It returns the zero Version if there is none, or only a script, such
// as the one with which Kubespray starts etcd in Docker.
func (h *Host) ProgramVersion(ctx context.Context, program string) release.Version {
	out, _ := h.Target.Query(ctx, engine.Sh(`p=%s; [ "$(head -c 2 "$p")" = '#!' ] || ETCD_UNSUPPORTED_ARCH=arm64 "$p" --version`, path.Join(h.Paths.Bin, program))) // failing is an answer
	for _, word := range strings.Fields(out) {
		if v, err := release.ParseVersion(word); err == nil {
			return v
		}
	}
	return release.Version{}
}
