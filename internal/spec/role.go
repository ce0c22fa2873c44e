package spec

import (
	"maps"
	"reflect"
)

// Role is a component that reads variables of its own.
type Role interface {
	// Configure reads the role's variables, after those that several roles share. It is also what `spray check` runs.
	Configure(*Reader, *Cluster)
}

// NoVariables makes a Role of a type that reads none.
type NoVariables struct{}

// Configure does nothing.
func (NoVariables) Configure(*Reader, *Cluster) {}

// RolesWith returns the source's roles that implement T, in their order.
func RolesWith[T any](s *Source) (found []T) {
	for _, role := range s.roles {
		if t, ok := role.(T); ok {
			found = append(found, t)
		}
	}
	return found
}

// Parts holds the settings that roles keep for themselves, each under the name of its type.
type Parts map[string]any

func (p *Parts) parts() *Parts { return p }

// holder is a Cluster, a Host or a LiveNetwork.
type holder interface{ parts() *Parts }

// Part returns the settings of that type. They are zero unless SetPart has stored some.
func Part[T any](in holder) *T {
	if part, ok := (*in.parts())[reflect.TypeFor[T]().String()].(*T); ok {
		return part
	}
	return new(T)
}

// SetPart stores a role's settings, and returns them. Copies of the holder keep those that they have.
func SetPart[T any](in holder, part T) *T {
	parts := Parts{}
	maps.Copy(parts, *in.parts())
	parts[reflect.TypeFor[T]().String()], *in.parts() = &part, parts
	return &part
}
