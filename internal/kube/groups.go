package kube

import (
	"errors"
	"net/http"

	"k8s.io/client-go/discovery"
	apps "k8s.io/client-go/kubernetes/typed/apps/v1"
	certificates "k8s.io/client-go/kubernetes/typed/certificates/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	networking "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/rest"
)

// groups holds the clients of the API groups that spray uses. client-go's set of all groups would add megabytes to the binary.
type groups struct {
	discovery    *discovery.DiscoveryClient
	core         *core.CoreV1Client
	apps         *apps.AppsV1Client
	certificates *certificates.CertificatesV1Client
	coordination *coordination.CoordinationV1Client
	networking   *networking.NetworkingV1Client
}

func newGroups(config *rest.Config, client *http.Client) (g groups, _ error) {
	var errs [6]error
	g.discovery, errs[0] = discovery.NewDiscoveryClientForConfigAndClient(config, client)
	g.core, errs[1] = core.NewForConfigAndClient(config, client)
	g.apps, errs[2] = apps.NewForConfigAndClient(config, client)
	g.certificates, errs[3] = certificates.NewForConfigAndClient(config, client)
	g.coordination, errs[4] = coordination.NewForConfigAndClient(config, client)
	g.networking, errs[5] = networking.NewForConfigAndClient(config, client)
	return g, errors.Join(errs[:]...)
}

func (g groups) Discovery() discovery.DiscoveryInterface              { return g.discovery }
func (g groups) CoreV1() core.CoreV1Interface                         { return g.core }
func (g groups) AppsV1() apps.AppsV1Interface                         { return g.apps }
func (g groups) CertificatesV1() certificates.CertificatesV1Interface { return g.certificates }
func (g groups) CoordinationV1() coordination.CoordinationV1Interface { return g.coordination }
func (g groups) NetworkingV1() networking.NetworkingV1Interface       { return g.networking }
