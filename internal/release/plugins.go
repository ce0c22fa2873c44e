package release

// CNIPlugins are the programs that some release of the standard plugins' archive has.
func CNIPlugins() map[string]string {
	return members("", "bandwidth", "bridge", "dhcp", "dummy", "firewall", "flannel", "host-device", "host-local", "ipvlan", "loopback",
		"macvlan", "portmap", "ptp", "sbr", "static", "tap", "tuning", "vlan", "vrf")
}
