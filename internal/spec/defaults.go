package spec

// Defaults says what a cluster has where the inventory is silent on security. The hosts store it by these names.
type Defaults string

const (
	// SafeDefaults are those that docs/security.md lists. The zero value stands for them too.
	SafeDefaults Defaults = "safe"
	// KeptDefaults leave a cluster that another installer built as it is, but for the timers.
	KeptDefaults Defaults = "kept"
	// EarlierDefaults are those of a cluster that spray built before it had safe ones. Its next `spray cluster` ends them.
	EarlierDefaults Defaults = "earlier"
)

// Safe reports whether the cluster gets all of the safe defaults.
func (d Defaults) Safe() bool { return d == SafeDefaults || d == "" }

// Timers reports whether it renews its certificates and backs itself up unasked.
func (d Defaults) Timers() bool { return d != EarlierDefaults }

// SafeHelp ends the help of a variable whose default is one of the safe ones.
const SafeHelp = " A cluster that Kubespray built does not get this [default](security.md#defaults)."
