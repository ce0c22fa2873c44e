package lab

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spray/spray/test/lab/internal/sys"
)

// A routing rule sends the operator's packets for port 22 to a TUN device, whose reader holds each one
// back and then puts it on the bridge. Unlike a TCP relay this delays handshakes and open connections
// too, and leaves a dead host dead. The device and its route end with the reader.
const (
	delayDevice = "delay0"
	delayTable  = "22"
)

// SetDelay adds a round-trip time between the operator and every sshd. Zero takes it away.
func (l *Lab) SetDelay(ctx context.Context, delay time.Duration) error {
	if _, err := l.load(); err != nil {
		return err
	}
	return l.editing(ctx, func() error {
		if err := l.stopDaemon(ctx, "delay"); err != nil || delay == 0 {
			return err
		}
		return l.startDaemon("delay", fmt.Sprint(delay.Milliseconds()))
	})
}

// Delay holds packets back until it is killed. SetDelay starts it.
func (l *Lab) Delay(ctx context.Context, delay time.Duration) error {
	s, err := l.loadInside()
	if err != nil {
		return err
	}
	tun, err := openTUN(delayDevice)
	if err != nil {
		return err
	}
	raw, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	commands := []string{
		fmt.Sprintf("link set %s mtu %d txqueuelen 20000 up", delayDevice, s.MTU),
		fmt.Sprintf("route add %s dev %s src %s table %s", subnet, delayDevice, bridgeIP, delayTable),
	}
	rules, err := sys.Output(sys.Command(ctx, "ip", "rule", "list"))
	if err != nil {
		return err
	}
	if !strings.Contains(rules, "dport 22") {
		commands = append(commands, "rule add iif lo ipproto tcp dport 22 table "+delayTable)
	}
	if err := ip(ctx, l.netns(), commands...); err != nil {
		return err
	}
	if err := signalReady(); err != nil {
		return err
	}
	return holdBack(tun, raw, delay)
}

func holdBack(tun, raw int, delay time.Duration) error {
	type packet struct {
		data []byte
		due  time.Time
	}
	queue := make(chan packet, 1<<16)
	go func() {
		for p := range queue {
			<-time.After(time.Until(p.due))
			// A packet that cannot be sent is lost, as on any network.
			_ = unix.Sendto(raw, p.data, 0, &unix.SockaddrInet4{Addr: [4]byte(p.data[16:20])})
		}
	}()
	buffer := make([]byte, 1<<16)
	for {
		n, err := unix.Read(tun, buffer)
		if err != nil && err != unix.EINTR {
			return os.NewSyscallError("read", err)
		}
		if n >= 20 && buffer[0]>>4 == 4 {
			queue <- packet{slices.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}
}

func openTUN(name string) (int, error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("a delay needs /dev/net/tun: %w", err)
	}
	request, err := unix.NewIfreq(name)
	if err != nil {
		return 0, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	return fd, os.NewSyscallError("TUNSETIFF", unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
}
