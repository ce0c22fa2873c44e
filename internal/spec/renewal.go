package spec

// Renewal holds the settings of: Certificate renewal.
type Renewal struct{}

func (r *reader) renewal(*Cluster) Renewal { return Renewal{} }
