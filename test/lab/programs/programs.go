// Package programs holds the source of the lab's own container programs.
package programs

import "embed"

// Source has the main.go of each. They use only the standard library.
//
//go:embed pause/main.go probe/main.go standin/main.go
var Source embed.FS

// KubeRouter is the source of the lab's kube-router. Its file is no Go file, so that its imports stay out of this module.
//
//go:embed kube-router/main.go.txt
var KubeRouter string
