package release

import "fmt"

// kubesprayLine is one 2.N line of Kubespray and the Kubernetes that it installed by default.
type kubesprayLine struct {
	firstTag, lastTag int // patch numbers
	first, last       Version
}

var kubesprayLines = map[int]kubesprayLine{
	8:  {5, 5, Version{1, 12, 7}, Version{1, 12, 7}},
	9:  {0, 0, Version{1, 13, 5}, Version{1, 13, 5}},
	10: {0, 4, Version{1, 14, 1}, Version{1, 14, 3}},
	11: {0, 2, Version{1, 15, 3}, Version{1, 15, 11}},
	12: {0, 10, Version{1, 16, 3}, Version{1, 16, 15}},
	13: {0, 4, Version{1, 17, 5}, Version{1, 17, 12}},
	14: {0, 2, Version{1, 18, 8}, Version{1, 18, 10}},
	15: {0, 1, Version{1, 19, 7}, Version{1, 19, 9}},
	16: {0, 0, Version{1, 20, 7}, Version{1, 20, 7}},
	17: {0, 1, Version{1, 21, 5}, Version{1, 21, 6}},
	18: {0, 2, Version{1, 22, 5}, Version{1, 22, 8}},
	19: {0, 1, Version{1, 23, 7}, Version{1, 23, 7}},
	20: {0, 0, Version{1, 24, 6}, Version{1, 24, 6}},
	21: {0, 0, Version{1, 25, 6}, Version{1, 25, 6}},
	22: {0, 2, Version{1, 26, 5}, Version{1, 26, 13}},
	23: {0, 3, Version{1, 27, 5}, Version{1, 27, 10}},
	24: {0, 3, Version{1, 28, 6}, Version{1, 28, 14}},
	25: {0, 1, Version{1, 29, 5}, Version{1, 29, 10}},
	26: {0, 1, Version{1, 30, 4}, Version{1, 30, 6}},
	27: {0, 1, Version{1, 31, 4}, Version{1, 31, 9}},
	28: {0, 1, Version{1, 32, 5}, Version{1, 32, 8}},
	29: {0, 1, Version{1, 33, 5}, Version{1, 33, 7}},
	30: {0, 0, Version{1, 34, 3}, Version{1, 34, 3}},
	31: {0, 0, Version{1, 35, 4}, Version{1, 35, 4}},
}

// mistakenForKubespray explains a 2.x version: people who come from Kubespray
// are used to naming its release when they mean a Kubernetes version.
func mistakenForKubespray(w written) error {
	if w.Major != 2 {
		return nil
	}
	name := w.String()
	if !w.hasPatch {
		name = "v" + w.Line()
	}
	line, known := kubesprayLines[w.Minor]
	if !known {
		return fmt.Errorf("%s looks like a Kubespray release, not a Kubernetes version: name the Kubernetes version, from %s", name, supportedRange())
	}
	shipped := "v" + line.first.Line()
	switch {
	case !w.hasPatch || w.Patch == line.firstTag:
		shipped = line.first.String()
	case w.Patch == line.lastTag:
		shipped = line.last.String()
	}
	return fmt.Errorf("%s is a Kubespray release, not a Kubernetes version: it shipped Kubernetes %s, so ask for %[2]s", name, shipped)
}
