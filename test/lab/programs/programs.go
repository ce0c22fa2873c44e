// Package programs holds the source of the lab's own two container programs.
package programs

import "embed"

// Source has pause/main.go and probe/main.go. They use only the standard library.
//
//go:embed pause/main.go probe/main.go
var Source embed.FS
