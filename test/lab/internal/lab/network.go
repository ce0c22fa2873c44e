package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spray/spray/test/lab/internal/sys"
)

// netns is the namespace of the bridge, the mirror and the operator.
func (l *Lab) netns() string { return l.path("netns") }

func (l *Lab) createNetwork(ctx context.Context, s state) error {
	if err := newNamespace(ctx, l.netns()); err != nil {
		return err
	}
	err := ip(ctx, l.netns(),
		"link set lo up",
		fmt.Sprintf("link add %s address 02:77:00:00:00:01 mtu %d type bridge", bridgeName, s.MTU),
		"address add "+bridgeIP+prefixLength+" dev "+bridgeName,
		"link set "+bridgeName+" up")
	if err != nil {
		return err
	}
	// As a router with no route, the bridge refuses a packet for the outside at once; otherwise the
	// sender would wait for a timeout. Reverse-path checks would drop the answers to delayed packets.
	_, err = sys.Output(inNamespace(ctx, l.netns(), "sh", "-ec", `cd /proc/sys/net/ipv4
		echo 1 >ip_forward; echo 0 >icmp_ratelimit
		for f in conf/*/rp_filter; do echo 0 >"$f"; done`))
	if err != nil || !s.IPv6 {
		return err
	}
	if err := ip(ctx, l.netns(), "address add "+bridgeIPv6+"/64 dev "+bridgeName+" nodad"); err != nil {
		return err
	}
	_, err = sys.Output(inNamespace(ctx, l.netns(), "sh", "-ec", "cd /proc/sys/net/ipv6; echo 1 >conf/all/forwarding; echo 0 >icmp/ratelimit"))
	return err
}

// connect gives a host a new network namespace with a link to the bridge.
func (l *Lab) connect(ctx context.Context, h host, s state) error {
	ns := l.hostPath(h, "netns")
	if err := newNamespace(ctx, ns); err != nil {
		return err
	}
	err := ip(ctx, l.netns(),
		fmt.Sprintf("link add %s mtu %d type veth peer name eth0 address %s mtu %[2]d netns %[4]s", h.name(), s.MTU, h.mac(), ns),
		fmt.Sprintf("link set %s master %s up", h.name(), bridgeName),
		"neighbour flush to "+h.ip().String()+" nud all")
	if err != nil {
		return err
	}
	commands := []string{"link set lo up", "address add " + h.ip().String() + prefixLength + " dev eth0", "link set eth0 up", "route add default via " + bridgeIP}
	if s.IPv6 {
		commands = append(commands, "address add "+h.ipv6()+"/64 dev eth0 nodad", "route add ::/0 via "+bridgeIPv6)
	}
	return ip(ctx, ns, commands...)
}

// disconnect pulls a host's cable.
func (l *Lab) disconnect(ctx context.Context, h host) error {
	if !isNamespace(l.netns()) {
		return nil
	}
	devices, err := sys.Output(inNamespace(ctx, l.netns(), "cat", "/proc/self/net/dev"))
	if err != nil || !strings.Contains(devices, h.name()+":") {
		return err
	}
	return ip(ctx, l.netns(), "link delete "+h.name())
}

func newNamespace(ctx context.Context, path string) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return sys.Run(ctx, "unshare", "--net="+path, "true")
}

func isNamespace(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && fs.Type == unix.NSFS_MAGIC
}

func inNamespace(ctx context.Context, ns string, command ...string) *exec.Cmd {
	return sys.Command(ctx, "nsenter", append([]string{"--net=" + ns}, command...)...)
}

func ip(ctx context.Context, ns string, commands ...string) error {
	cmd := inNamespace(ctx, ns, "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := sys.Output(cmd)
	return err
}

// unmount detaches whatever is mounted at path, if anything.
func unmount(path string) error {
	for {
		err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("unmount %s: %w", path, err)
		}
	}
}
