//go:build !linux

package ssh

import "net"

// acknowledged is known on Linux only; elsewhere keepalives alone decide.
func acknowledged(net.Conn) bool { return false }

func acknowledgeNow(net.Conn) {}
