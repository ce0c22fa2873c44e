package vars

// The tests that need every role's variables are a package of their own, since the roles import this one.
var UnsupportedByName = unsupportedByName

// Switches returns the list of what turns each feature on.
func Switches() (all string) {
	for _, f := range features {
		all += " " + f.switches
	}
	return all
}
