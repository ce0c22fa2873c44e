package playbooks_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

// TestGoldenGraphs keeps each command's graph in testdata/graphs, where a reader also finds the whole order of work.
func TestGoldenGraphs(t *testing.T) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var text strings.Builder
			s.graphs(t, func(command string, nodes []engine.Node) {
				valid(t, nodes)
				fmt.Fprintf(&text, "== %s\n%s\n", command, describeGraph(nodes))
			})
			golden(t, "graphs/"+name+".txt", []byte(text.String()))
		})
	}
}

// describeGraph lists the nodes by name, with one line for all hosts on which a node is the same, and then one host's order of priority.
func describeGraph(nodes []engine.Node) string {
	hosts, order := map[[2]string][]string{}, map[string][]string{}
	for _, n := range nodes {
		key := [2]string{n.Name, describeNode(n)}
		hosts[key], order[n.Host] = append(hosts[key], n.Host), append(order[n.Host], n.Name)
	}
	var lines []string
	for key, on := range hosts {
		lines = append(lines, strings.TrimSuffix(key[0]+" @"+strings.Join(slices.Sorted(slices.Values(on)), ","), " @")+key[1]+"\n")
	}
	slices.Sort(lines)
	names := slices.Sorted(maps.Keys(order))
	first := names[min(len(names)-1, 1)]
	return strings.Join(lines, "") + fmt.Sprintf("order on %s: %s\n", first, strings.Join(order[first], " "))
}

func describeNode(n engine.Node) (text string) {
	part := func(label string, items []string) {
		if len(items) > 0 {
			text += " | " + label + " " + strings.Join(items, " ")
		}
	}
	var needs, budgets []string
	for _, need := range n.Needs {
		v := reflect.ValueOf(need)
		kind := []string{"", "", "all:", "quorum:", "any:", "settled:"}[v.FieldByName("kind").Int()]
		needs = append(needs, strings.TrimSuffix(kind+v.FieldByName("name").String()+"@"+v.FieldByName("host").String(), "@"))
	}
	part("needs", slices.Compact(slices.Sorted(slices.Values(needs))))
	part("tags", slices.Compact(slices.Sorted(slices.Values(n.Tags))))
	part("steps", describeSteps(n.Steps))
	if n.Roll != nil {
		for _, b := range n.Roll.Budgets {
			budgets = append(budgets, fmt.Sprintf("%q:%d%s", b.Name, b.Size, map[bool]string{true: ",canary"}[b.Canary]))
		}
		part("budgets", budgets)
		part("before", describeSteps(n.Roll.Before))
		part("after", describeSteps(n.Roll.After))
	}
	return text
}

// describeStep names a step's type.
var describeStep = func(step engine.Step) string {
	name := fmt.Sprintf("%T", step)
	return strings.Replace(name[strings.LastIndexByte(name, '.')+1:], "StepFunc", "func", 1)
}

func describeSteps(list []engine.Step) (names []string) {
	for _, step := range list {
		if group, ok := step.(steps.Group); ok {
			names = append(names, "["+strings.Join(describeSteps(group), " ")+"]")
		} else {
			names = append(names, describeStep(step))
		}
	}
	return names
}
