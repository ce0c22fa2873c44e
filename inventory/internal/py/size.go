package py

import "strings"

// Size is how much a value holds. A part that it has twice counts twice.
type Size struct {
	// Values counts scalars, keys, lists and dicts. A comma in a text counts too, since text may be read as a list.
	Values int
	Bytes  int // of text
}

// Memory returns roughly the bytes that such a value takes.
func (s Size) Memory() int { return 32*s.Values + s.Bytes }

// SizeOf measures v.
func SizeOf(v any) (s Size) {
	s.add(v)
	return s
}

func (s *Size) add(v any) {
	s.Values++
	switch v := v.(type) {
	case string:
		s.Values += strings.Count(v, ",")
		s.Bytes += len(v)
	case *List:
		for _, item := range v.Items {
			s.add(item)
		}
	case *Dict:
		for _, k := range v.keys {
			s.add(k)
			s.add(v.values[k])
		}
	}
}
