package support

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
)

// largestLog bounds each output. Its end is kept.
const largestLog = 1 << 20

// units are those whose state and journal are gathered.
var units = []string{"kubelet", "containerd", "docker", "crio", "etcd", "spray-*", "k8s-certs-renew"}

// Settings are a host's configuration files, as they may be shown.
type Settings struct {
	files map[string]string
	// since is when a file with secrets was last written, in seconds, or empty. An older log may quote a secret that nothing knows any more.
	since string
}

// ReadSettings reads a host's configuration, and adds the secrets in it to the context's. It must be called for
// all hosts before anything is added to an Archive, since one host's log may quote another's settings.
// It names the files that it reads, so that no key, kubeconfig or token is among them.
func ReadSettings(ctx context.Context, host engine.Observer, p layout.Paths) (s Settings, _ error) {
	listed, err := host.Query(ctx, engine.Sh(`config=%s units=/etc/systemd/system
for f in %s/*.y*ml "$config"/kubeadm-config.yaml "$config"/kubelet-config.yaml "$config"/kubelet.env %s %s /etc/containerd/conf.d/*.toml \
	/etc/containerd/certs.d/*/hosts.toml %s/*.conf* %s %s /etc/hosts "$(readlink -f /etc/resolv.conf)" \
	$units/kubelet.service $units/containerd.service $units/etcd.service $units/kubelet.service.d/* $units/containerd.service.d/* $units/etcd.service.d/*
do [ ! -f "$f" ] || echo "$f"; done`, p.Config, p.Manifests, layout.EtcdEnvFile, layout.ContainerdConfig, layout.CNIConfigDir, layout.NginxConfig, layout.HAProxyConfig))
	if err != nil || listed == "" {
		return s, err
	}
	var withSecrets []string
	if s.files, withSecrets, err = steps.ReadToShow(ctx, host, strings.Split(strings.TrimSpace(listed), "\n")...); err != nil || withSecrets == nil {
		return s, err
	}
	s.since, err = host.Query(ctx, engine.Command{Script: "stat -c %Y " + engine.QuoteAll(withSecrets) + " | sort -n | tail -n 1"})
	return s, err
}

// AddHost adds a host's configuration, its state and its logs.
func (a *Archive) AddHost(ctx context.Context, host engine.Observer, p layout.Paths, s Settings) {
	dir := "hosts/" + host.Name() + "/"
	for _, file := range slices.Sorted(maps.Keys(s.files)) {
		a.Add(dir+"files"+file, s.files[file])
	}
	outputs := map[string]string{
		"system.txt": each("date -u", "uptime", "uname -a", "cat /etc/os-release", "free -m", "df -h", "df -i", "cat /proc/swaps", "ip address", "ip route", "ip -6 route"),
		"units.txt":  each("systemctl --failed --no-pager", "systemctl list-timers --all --no-pager", "systemctl status --no-pager --full --lines 0 "+engine.QuoteAll(units)),
		"kernel.log": "journalctl --dmesg --priority warning --lines 1000 --no-pager --quiet --output short-iso",
	}
	if crictl := engine.Quote(p.Bin + "/crictl"); s.files[p.Config+"/kubelet.env"] != "" {
		outputs["containers.txt"] = each(crictl+" --timeout 5s pods", crictl+" --timeout 5s ps --all")
	}
	options := " --lines 5000 --no-pager --quiet --output short-iso"
	if s.since != "" {
		options += " --since " + engine.Quote("@"+strings.TrimSpace(s.since))
		a.Missing(dir+"journal", errors.New("it begins at the last change of a file with secrets, since earlier lines may quote an earlier secret"))
	}
	for _, unit := range units {
		outputs["journal/"+strings.TrimSuffix(unit, "-*")+".log"] = "journalctl --unit " + engine.Quote(unit) + options
	}
	// Of each container of the system's pods, the newest two logs: the earlier one tells why it ended. A static pod's earlier manifests do not count.
	logs, err := host.Query(ctx, engine.Command{Script: `for pod in $(ls -dt /var/log/pods/kube-system_* 2>/dev/null | sort -s -u -t _ -k 2,2); do
	for d in "$pod"/*/; do ls -t "$d"*.log 2>/dev/null | head -n 2; done
done`})
	if err != nil {
		a.Missing(dir+"pods", err)
	}
	for _, file := range strings.Fields(logs) {
		outputs[strings.TrimPrefix(file, "/var/log/")] = "tail -n 2000 " + engine.Quote(file)
	}
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		out, err := query(ctx, host, outputs[name])
		if err != nil {
			a.Missing(dir+name, err)
			if errors.Is(err, engine.ErrConnectionLost) || errors.Is(err, engine.ErrUnreachable) {
				break
			}
		}
		if out != "" {
			a.Add(dir+name, out)
		}
	}
}

// each returns a script that shows each command, and then its output.
func each(commands ...string) (script string) {
	for _, command := range commands {
		script += "echo " + engine.Quote("$ "+command) + "; timeout 20 " + command + "; echo\n"
	}
	return script
}

// query returns the end of a script's output, in whole lines: part of a secret could not be told from other text.
func query(ctx context.Context, host engine.Observer, script string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	out, err := host.Query(ctx, engine.Command{Script: "{ " + script + "\n} 2>&1 | tail -c " + strconv.Itoa(largestLog)})
	if len(out) >= largestLog {
		_, out, _ = strings.Cut(out, "\n")
	}
	return out, err
}
