// Spray installs, scales, upgrades and resets Kubernetes clusters over SSH. See docs/commands.md.
package main

import (
	"os"

	"github.com/spray/spray/internal/cli"
)

// The Makefile sets these.
var version, commit string

func main() {
	os.Exit(cli.Main(os.Args[1:], cli.Build{Version: version, Commit: commit}))
}
