package network_test

// The tests need the traces of every plugin.
import _ "github.com/spray/spray/roles"
