package steps

import (
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
)

func TestSysctl(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Write(map[string]string{
		"/proc/sys/net/forward": "0\n", "/proc/sys/net/range": "1\t2\n", "/proc/sys/net/eth0.5/rp": "1\n",
		"/proc/sys/net/list": "\n", "/proc/sys/fs/fixed": "1\n", "/etc/sysctl.conf": "vm.theirs = 1\n",
	})
	h.Sh("mount --bind -o ro /proc/sys/fs /proc/sys/fs")
	s := Sysctl{File: "/etc/sysctl.conf", Settings: []Setting{
		{Key: "net.forward", Value: "1"},
		{Key: "net.range", Value: "1  2"},
		{Key: "net.eth0/5.rp", Value: "0"},
		{Key: "net.list", From: func(string) string { return "80" }},
		{Key: "net.absent", Value: "1", Optional: true},
		{Key: "fs.fixed", Value: "2", Optional: true},
	}}
	h.Changes("set net.forward=1, net.eth0/5.rp=0, net.list=80\nedit /etc/sysctl.conf", s)
	h.Want("grep -v '^#' /etc/sysctl.conf", "vm.theirs = 1\nnet.forward = 1\nnet.range = 1 2\nnet.eth0/5.rp = 0\nnet.list = 80")

	h.Sh("echo 0 > /proc/sys/net/forward")
	h.Changes("set net.forward=1", s)
	h.Fails(Sysctl{File: s.File, Settings: []Setting{{Key: "net.typo", Value: "1"}}}, "no parameter net.typo")
	h.Fails(Sysctl{File: s.File, Settings: []Setting{{Key: "fs.fixed", Value: "2"}}}, "refused fs.fixed = 2")
	h.Changes("", s)
}

func TestModules(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	dir := "/lib/modules/" + h.Sh("uname -r")
	h.Write(map[string]string{
		dir + "/modules.dep":            "kernel/net/on-disk.ko.zst: kernel/absent.ko\nkernel/not_absent.ko.xz:\n",
		dir + "/modules.builtin":        "kernel/fs/listed.ko\n",
		"/sys/module/loaded/initstate":  "live",
		"/sys/module/inside/parameters": "",
		"/proc/sys/proof":               "",
	})
	h.Stub("modprobe", `shift; for m; do mkdir /sys/module/$m; : > /sys/module/$m/initstate; done`)
	m := Modules{File: "/etc/modules-load.d/m.conf", Load: []Module{
		{Name: "on_disk"}, {Name: "listed"}, {Name: "loaded"}, {Name: "inside"}, {Name: "proven", Proof: "/proc/sys/proof"}, {Name: "absent"},
	}}
	if absent, err := m.Absent(t.Context(), h); err != nil || len(absent) != 1 || absent[0].Name != "absent" {
		t.Errorf("absent = %v, %v", absent, err)
	}
	h.Changes("load the kernel modules on_disk\nwrite /etc/modules-load.d/m.conf", m)
	h.Want("cat "+m.File, "on_disk\nloaded")
}

func TestModulesOfAKernelWithoutLists(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	m := Modules{File: "/etc/m.conf", Load: []Module{{Name: "a", Option: "CONFIG_A"}, {Name: "b", Option: "CONFIG_B"}}}
	if absent, err := m.Absent(t.Context(), h); err != nil || len(absent) != 0 {
		t.Errorf("with nothing to go by, absent = %v, %v", absent, err)
	}
	h.Write(map[string]string{"/boot/config-" + h.Sh("uname -r"): "CONFIG_NET=y\nCONFIG_A=y\n# CONFIG_B is not set\n"})
	if absent, err := m.Absent(t.Context(), h); err != nil || len(absent) != 1 || absent[0].Name != "b" {
		t.Errorf("absent = %v, %v", absent, err)
	}
	h.Changes("", m)
}
