package spec

// Addons holds the settings of: Add-ons.
type Addons struct{}

func (r *reader) addons(*Cluster) Addons { return Addons{} }
