package engine

// Node is a step list bound to one target. Name and Host identify it.
type Node struct {
	Name string // "etcd/service"; nodes that share a name form a group
	Host string // empty for the cluster as a whole
	Tags []string
	// Steps run in order. Once one has changed something, the later ones are planned again.
	Steps []Step
	Needs []Need
	// Roll, if set, governs the node whenever its steps plan a Disruptive change.
	Roll *Roll
}

// TagAlways on a node selects it whatever tags are asked for.
const TagAlways = "always"

// Need is an edge to earlier nodes.
type Need struct {
	kind needKind
	name string
	host string
}

type needKind int

const (
	needSameHost needKind = iota
	needHost
	needAll
	needQuorum
	needAny
	needSettled
)

// After needs the node of that name on the same host.
func After(name string) Need { return Need{kind: needSameHost, name: name} }

// AfterOn needs the node of that name on the given host.
func AfterOn(name, host string) Need { return Need{kind: needHost, name: name, host: host} }

// AfterAll needs every node of that name. It is also how a host's node needs a node of the cluster.
func AfterAll(name string) Need { return Need{kind: needAll, name: name} }

// AfterQuorum needs more than half of the nodes of that name.
func AfterQuorum(name string) Need { return Need{kind: needQuorum, name: name} }

// AfterAny needs one node of that name.
func AfterAny(name string) Need { return Need{kind: needAny, name: name} }

// AfterSettled only orders: it waits until every selected node of that name has ended, however
// it ended. It selects nothing as a prerequisite, and the group may be empty.
func AfterSettled(name string) Need { return Need{kind: needSettled, name: name} }

// Roll is how a running service changes: as one unit per host, within budgets.
// A host is in one unit at a time.
type Roll struct {
	// Budgets are all held while the unit runs. A unit that fails closes them: units that
	// have not begun are skipped.
	Budgets []*Budget
	// Before runs once the budgets are held, and before the node's steps: gates, a drain.
	Before []Step
	// After runs last: an uncordon. It runs when the unit failed too, and also when there
	// was no unit, so that it finishes what an interrupted run began.
	After []Step
}

// Budget bounds how many hosts are in units at once. Rolls share a budget by sharing the pointer.
type Budget struct {
	Name string
	Size int
	// Canary holds the budget to one unit until a unit of the same node name has succeeded.
	Canary bool
}
