package roles

import (
	"testing"

	"github.com/spray/spray/internal/spec"
)

func TestTheAPIServersBindAddress(t *testing.T) {
	for written, own := range map[string]bool{"'::'": false, "0.0.0.0": false, `"{{ main_ip }}"`: true} {
		c := build(t, groupVars("kube_apiserver_bind_address: "+written))
		same(t, []bool{c.Host("cp2").APIOnOwnIP, c.Host("w1").APIOnOwnIP}, []bool{own, false})
	}
	_, err := Open(load(t, groupVars("kube_apiserver_bind_address: 127.0.0.1")), spec.CommandLine{})
	refused(t, err, "kube_apiserver_bind_address", "give the host's ip")
	_, err = attempt(open(t, files{"host_vars/cp2.yml": "kube_apiserver_bind_address: 10.0.0.1"}))
	refused(t, err, "cp2", "is 10.0.0.1")
}
