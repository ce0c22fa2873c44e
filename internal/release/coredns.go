package release

// CoreDNS is what depends on CoreDNS's own version. A Corefile with a plugin or
// option that the version lacks keeps it from starting.
type CoreDNS struct {
	// Ready says that the ready plugin exists (port 8181); before it, probe /health on 8080.
	Ready bool
	// Lameduck says that the health plugin takes lameduck.
	Lameduck bool
	// MaxConcurrent says that the forward plugin takes max_concurrent.
	MaxConcurrent bool
	// Upstream says that the kubernetes plugin resolves ExternalName Services only when given upstream.
	Upstream bool
	// External says that the k8s_external plugin exists.
	External bool
	// AutoAnswer says that a rewrite rule takes "answer auto".
	AutoAnswer bool
}

// CoreDNSTraits describes a CoreDNS version.
func CoreDNSTraits(v Version) CoreDNS {
	return CoreDNS{
		Ready:         v.AtLeast(1, 5),
		Lameduck:      v.AtLeast(1, 1),
		MaxConcurrent: v.AtLeast(1, 7),
		Upstream:      !v.AtLeast(1, 5),
		External:      v.AtLeast(1, 3),
		AutoAnswer:    !v.Before(Version{1, 8, 4}),
	}
}
