package containerd

import "testing"

func TestResetTakesOnlyContainerdsOwnFromItsDirectories(t *testing.T) {
	host, h := blank(t)
	h.Paths.ContainerdRoot, h.Paths.ContainerdState = "/srv/data", "/srv/state"
	host.Converge(install(h)...)
	host.Write(map[string]string{"/srv/data/theirs": "", "/srv/data/io.containerd.content.v1.content/blob": "", "/srv/data/tmpmounts/m": "", "/srv/state/" + tasksDir + "/k8s.io/1/log": ""})
	host.Converge(reset(h)...)
	host.Want("echo /srv/* /srv/*/*", "/srv/data /srv/data/theirs")
}
