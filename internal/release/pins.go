package release

import (
	"cmp"
	"fmt"
	"strings"
)

// Pins are the component versions that an inventory fixes. A zero field follows
// the table. Kubernetes is not a pin: it chooses the Release.
type Pins Components

// Pin returns r with the pinned versions, and a warning for each that lies outside the table.
func (r Release) Pin(pins Pins) (Release, []string) {
	var warnings []string
	kubernetes := r.Kubernetes.Line()
	pin := func(name string, field *Version, pinned Version, suitable []Version) {
		if pinned.IsZero() {
			return
		}
		if !onLines(pinned, suitable) {
			warnings = append(warnings, fmt.Sprintf("%s is pinned to %s, but Kubernetes %s is known to work with %s; unpinned, it would be %s",
				name, pinned.Bare(), kubernetes, describeLines(suitable), field.Bare()))
		}
		*field = pinned
	}
	ownLine := func(v Version) []Version { return []Version{{v.Major, v.Minor, 0}} }
	pin("etcd", &r.Etcd, pins.Etcd, r.etcdLines)
	pin("containerd", &r.Containerd, pins.Containerd, r.containerdLines)
	pin("runc", &r.Runc, pins.Runc, ownLine(r.Runc))
	pin("cni", &r.CNI, pins.CNI, ownLine(r.CNI))
	pin("crictl", &r.Crictl, pins.Crictl, ownLine(r.Crictl))
	pin("coredns", &r.CoreDNS, pins.CoreDNS, ownLine(r.CoreDNS))
	pin("flannel", &r.Flannel, pins.Flannel, ownLine(r.Flannel))

	pinTag := func(name string, field *string, pinned string) {
		if pinned != "" && pinned != *field {
			warnings = append(warnings, fmt.Sprintf("%s is pinned to %s; unpinned, with Kubernetes %s it would be %s", name, pinned, kubernetes, *field))
		}
		*field = cmp.Or(pinned, *field)
	}
	pinTag("pause", &r.Pause, pins.Pause)
	pinTag("nginx", &r.Nginx, pins.Nginx)
	return r, warnings
}

// Workable returns an error if the components, as pinned, cannot run together at all.
func (r Release) Workable() error {
	kubernetes := r.Kubernetes.Line()
	if !r.speaksTo(r.Containerd) {
		return fmt.Errorf("containerd %s cannot serve the kubelet of Kubernetes %s: use %s",
			r.Containerd.Bare(), kubernetes, describeLines(r.containerdLines))
	}
	if !r.serves(r.CoreDNS) {
		return fmt.Errorf("CoreDNS %s needs an EndpointSlice API that Kubernetes %s does not serve: use a CoreDNS before %s",
			r.CoreDNS.Bare(), kubernetes, r.coreDNSCeiling.Line())
	}
	if !r.reaches(r.Etcd) {
		return fmt.Errorf("the API server of Kubernetes %s cannot talk to etcd %s: use an etcd before %s", kubernetes, r.Etcd.Bare(), r.etcdCeiling.Bare())
	}
	if first := etcdLines[0].newest; lineBefore(r.Etcd, first) {
		return fmt.Errorf("etcd %s is too old for Kubernetes %s: use %s", r.Etcd.Bare(), kubernetes, describeLines(r.etcdLines))
	}
	return nil
}

// reaches reports whether this minor's API server can talk to that etcd.
func (r Release) reaches(etcd Version) bool {
	return r.etcdCeiling.IsZero() || etcd.Before(r.etcdCeiling)
}

// speaksTo reports whether this minor's kubelet and that containerd share a CRI version.
func (r Release) speaksTo(containerd Version) bool {
	return !containerd.Before(r.containerdFloor) && (r.containerdCeiling.IsZero() || containerd.Before(r.containerdCeiling))
}

// serves reports whether this minor has the APIs that that CoreDNS reads.
func (r Release) serves(coreDNS Version) bool {
	return r.coreDNSCeiling.IsZero() || coreDNS.Before(r.coreDNSCeiling)
}

// onLines reports whether v is on one of the lines, at or above the patch given for it.
func onLines(v Version, lines []Version) bool {
	for _, lowest := range lines {
		if v.SameLine(lowest) {
			return !v.Before(lowest)
		}
	}
	return false
}

func describeLines(lines []Version) string {
	names := make([]string, len(lines))
	for i, lowest := range lines {
		names[i] = lowest.Line()
		if lowest.Patch > 0 {
			names[i] = lowest.Bare() + "+"
		}
	}
	return orList(names)
}

func orList(names []string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}
