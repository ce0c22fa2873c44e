package spec

// Docker holds the settings of a node's Docker that bear on its move to containerd.
type Docker struct {
	DockerRegistries
	// OpenPorts says that it lets a pod's ordinary user bind low ports and ping, as Docker does from 20.10.
	OpenPorts bool
}

// DockerRegistries says how a Docker pulls images. It is stored on a node that has left Docker.
type DockerRegistries struct {
	// Mirrors are the URLs of Docker Hub's mirrors.
	Mirrors []string `json:"mirrors,omitempty"`
	// Insecure are the registries that it uses without TLS verification, or else without TLS.
	Insecure     []string             `json:"insecure,omitempty"`
	Certificates []DockerCertificates `json:"certificates,omitempty"`
	Logins       []DockerLogin        `json:"logins,omitempty"`
}

// DockerCertificates names one registry's files in /etc/docker/certs.d. A client's are its certificate and its key.
type DockerCertificates struct {
	Registry string     `json:"registry"`
	CA       []string   `json:"ca,omitempty"`
	Client   [][]string `json:"client,omitempty"`
}

// DockerLogin is what `docker login` has stored for a registry: user:password, in base64.
type DockerLogin struct {
	Registry string `json:"registry"`
	Auth     string `json:"auth"`
}
