package preflight

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
)

// findings is what the checks need besides the facts.
type findings struct {
	resolvers []netip.Addr
	volumes   []volume // one for each of the host's demands
	sockets   []socket
	overlay   bool // the plugin's tunnel exists, and with it its socket
}

type volume struct {
	mount  string
	freeMB int
}

// socket is a listening TCP socket, or an unconnected UDP one.
type socket struct {
	udp     bool
	address netip.AddrPort
	inode   string
}

// demand is the space that an install takes in a directory.
type demand struct {
	dir string
	mb  int
}

func demands(h *spec.Host) []demand {
	var all []demand
	if h.IsNode() {
		all = append(all, demand{h.Paths.Bin, 500}, demand{"/opt/cni/bin", 200}, demand{h.Paths.ContainerdRoot, 1000})
	}
	if h.EtcdMember {
		all = append(all, demand{h.Paths.Bin, 150}, demand{h.Paths.EtcdData, 500})
	}
	return all
}

// surveyed looks at the host once, which is so before any probe listens on it.
func (s *subject) surveyed(ctx context.Context, host engine.Observer, c *spec.Cluster) (*findings, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.survey != nil {
		return s.survey, nil
	}
	var dirs []string
	for _, d := range demands(s.Host) {
		dirs = append(dirs, d.dir)
	}
	script := "for d in " + engine.QuoteAll(dirs) + `; do
	while [ ! -d "$d/" ]; do d=${d%/*}; done
	set -- "$@" "$d/"
done
df -Pk "$@"
` + engine.Sh("echo ---; grep -s nameserver %s; echo ---; [ ! -e %s ] || echo overlay\n",
		resolvConf(s.Host), "/sys/class/net/"+cmp.Or(c.Network.Link, "flannel.0")).Script
	// On a busy host the kernel takes a while to list its sockets.
	if slices.ContainsFunc(ports(c, s.Host), func(p port) bool { return !s.serves[p.service] }) {
		script += `grep -sHE ' [0-9A-F]+:0000 (0A|07) ' /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6` + "\n"
	}
	out, err := host.Query(ctx, engine.Command{Script: script + "exit 0"})
	if err != nil {
		return nil, err
	}
	s.survey = parseSurvey(out)
	return s.survey, nil
}

func parseSurvey(out string) *findings {
	df, rest, _ := strings.Cut(out, "---\n")
	resolvConf, sockets, _ := strings.Cut(rest, "---\n")
	found := &findings{resolvers: facts.Nameservers(resolvConf), overlay: strings.HasPrefix(sockets, "overlay\n")}
	for line := range strings.Lines(df) {
		f := strings.Fields(line)
		// Both the device and the mount point may hold spaces.
		if i := slices.IndexFunc(f, func(field string) bool { return strings.HasSuffix(field, "%") }); i > 0 {
			kB, _ := strconv.Atoi(f[i-1])
			found.volumes = append(found.volumes, volume{strings.Join(f[i+1:], " "), kB / 1024})
		}
	}
	for line := range strings.Lines(sockets) {
		file, entry, _ := strings.Cut(line, ":")
		if f := strings.Fields(entry); len(f) > 9 {
			address, number, _ := strings.Cut(f[1], ":")
			n, _ := strconv.ParseUint(number, 16, 16)
			if udp := strings.Contains(file, "udp"); udp || f[3] == "0A" {
				found.sockets = append(found.sockets, socket{udp, netip.AddrPortFrom(facts.ProcAddr(address), uint16(n)), f[9]})
			}
		}
	}
	return found
}

// disk only warns on a host that serves: it holds most of what it needs, and may be in for repair.
func disk(s *subject, found *findings) (problems []problem) {
	wanted := demands(s.Host)
	if len(found.volumes) != len(wanted) {
		return []problem{{graph.DiskGate, "df could not tell how much disk space is free", true}}
	}
	needMB := map[string]int{}
	for i, v := range found.volumes {
		needMB[v.mount] += wanted[i].mb
	}
	for _, v := range found.volumes {
		if v.freeMB < needMB[v.mount] {
			text := fmt.Sprintf("%s has %d MB free, and the cluster's programs, images and data need %d; free some space", v.mount, v.freeMB, needMB[v.mount])
			problems = append(problems, problem{graph.DiskGate, text, slices.Contains(s.serves[:], true)})
			delete(needMB, v.mount)
		}
	}
	return problems
}
