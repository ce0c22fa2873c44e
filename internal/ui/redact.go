package ui

import "github.com/spray/spray/engine/secret"

// Redactor holds the secrets that a command keeps out of all its output.
type Redactor = secret.Set
