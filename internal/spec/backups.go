package spec

// Backups holds the settings of: Backups.
type Backups struct{}

func (r *reader) backups(*Cluster) Backups { return Backups{} }
