package pki

import (
	"cmp"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Kubeconfig is a kubeconfig of one cluster and one user.
type Kubeconfig struct {
	Cluster, Server, User string
	// ServerName is the name to expect in the server's certificate, if not Server's.
	ServerName string
	CA         []byte
	// The client's certificate and key are either embedded or both in ClientFile.
	Client     Pair
	ClientFile string
	// Login, if set, is the program that gets a token in their place.
	Login *api.ExecConfig
	// Context is the context's name, if not USER@CLUSTER.
	Context string
}

// Marshal returns the kubeconfig as YAML.
func (k Kubeconfig) Marshal() ([]byte, error) {
	context := cmp.Or(k.Context, k.User+"@"+k.Cluster)
	return clientcmd.Write(api.Config{
		Clusters: map[string]*api.Cluster{k.Cluster: {Server: k.Server, TLSServerName: k.ServerName, CertificateAuthorityData: k.CA}},
		AuthInfos: map[string]*api.AuthInfo{k.User: {
			ClientCertificateData: k.Client.Cert, ClientKeyData: k.Client.Key,
			ClientCertificate: k.ClientFile, ClientKey: k.ClientFile, Exec: k.Login,
		}},
		Contexts:       map[string]*api.Context{context: {Cluster: k.Cluster, AuthInfo: k.User}},
		CurrentContext: context,
	})
}

// Client returns the certificate that a kubeconfig's current user has embedded, or an empty Pair.
func Client(kubeconfig []byte) Pair {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return Pair{}
	}
	user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]
	if user == nil {
		return Pair{}
	}
	return Pair{Cert: user.ClientCertificateData, Key: user.ClientKeyData}
}
