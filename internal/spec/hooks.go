package spec

// Hooks holds the settings of: Your own steps.
type Hooks struct{}

func (r *reader) hooks(*Cluster) Hooks { return Hooks{} }
