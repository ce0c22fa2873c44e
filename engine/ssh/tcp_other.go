//go:build !linux

package ssh

import "net"

// acknowledged reports false: only Linux can tell, and elsewhere keepalives alone decide.
func acknowledged(net.Conn) bool { return false }

func acknowledgeNow(net.Conn) {}
