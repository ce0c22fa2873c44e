// Package facts finds out what kind of machine a host is, in one command.
package facts

import (
	"net/netip"
	"slices"
	"time"
)

// Facts describe a host's hardware, operating system and network.
type Facts struct {
	// Identity is equal for two connections only if they reach the same running machine.
	Identity string

	// Hostname is as uname -n prints it. FQDN is the long name that /etc/hosts gives it, else the same.
	Hostname, FQDN string
	OS             OS
	Machine        string // as uname -m prints it
	Arch           string // amd64, arm64; empty if unsupported
	Kernel         string
	Glibc          string // empty with another libc
	CPUs           int
	MemoryMB       int
	Systemd        bool
	CgroupV2       bool

	SELinux  string // enforcing or permissive; empty where it is off
	AppArmor bool
	Swap     bool     // in use now
	Networkd bool     // systemd-networkd runs
	Services []string // the units that multi-user.target wants, such as "firewalld.service"

	// Addresses leave out loopback and link-local ones, and those of Services.
	Addresses    []Address
	DefaultRoute Address // the IPv4 address on the default route's interface; zero if there is none

	// Resolvers are the nameservers of /etc/resolv.conf; StubUpstreams those behind systemd-resolved.
	Resolvers, StubUpstreams []netip.Addr
	Resolver                 Resolver

	// ClockOffset is the host's clock less the operator's, give or take ClockError.
	ClockOffset, ClockError time.Duration
}

// OS is taken from /etc/os-release.
type OS struct {
	ID, Version string
	Family      string // Debian, RedHat, or what Ansible would call another
}

// Address is an address of the host, with its interface.
type Address struct {
	Prefix    netip.Prefix
	Interface string
	MTU       int
}

// HasAddress reports whether one of the host's interfaces has that address. f may be nil.
func (f *Facts) HasAddress(address netip.Addr) bool {
	return f != nil && slices.ContainsFunc(f.Addresses, func(a Address) bool { return a.Prefix.Addr() == address })
}
