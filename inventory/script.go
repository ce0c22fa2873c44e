package inventory

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

// cappedBuffer collects up to maxInput bytes, to stop a program that prints without end.
type cappedBuffer struct {
	data []byte
	full bool
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.full = len(b.data)+len(p) > maxInput; b.full {
		return 0, errTooLarge
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

func runProgram(ctx context.Context, path string, args ...string) ([]byte, error) {
	var stdout, stderr cappedBuffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 2*time.Second
	err := cmd.Run()
	switch said := bytes.TrimSpace(stderr.data[max(0, len(stderr.data)-2000):]); {
	case err == nil, err == exec.ErrWaitDelay: // a child that it left behind is no failure
		return stdout.data, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case stdout.full:
		return nil, fmt.Errorf("its output is %w", errTooLarge)
	case len(said) > 0:
		return nil, fmt.Errorf("%w: %s", err, said)
	case cmd.Process == nil:
		return nil, fmt.Errorf("%w; check the interpreter on its #! line, and that the line does not end in CRLF", err)
	}
	return nil, err
}

func (inv *Inventory) readScript(ctx context.Context, path string) error {
	ask := func(args ...string) (*yamldoc.Node, error) {
		call := strings.Join(args, " ")
		out, err := runProgram(ctx, absolute(path), args...)
		if err != nil {
			return nil, Origin{File: path}.errorf("the inventory script failed with %s: %w", call, err)
		}
		if err := inv.used.addBytes(len(out), Origin{File: path}); err != nil {
			return nil, err
		}
		root, err := yamldoc.Parse(strings.TrimPrefix(string(out), "\ufeff"), &inv.used.values, nil)
		if e, ok := errors.AsType[*yamldoc.Error](err); ok && inv.used.values.Exceeded() {
			return nil, Origin{File: path}.errorf("%s", e.Cause)
		}
		if err == nil && !root.IsMap() && (root.Value != nil || len(args) == 1) {
			err = fmt.Errorf("it is %s", describe(root))
		}
		if err != nil {
			return nil, Origin{File: path}.errorf("the script's output for %s is not a JSON object: %w", call, err)
		}
		clearLines(root)
		return root, nil
	}
	root, err := ask("--list")
	if err != nil {
		return err
	}
	return inv.readListing(path, root, func(host string) (*yamldoc.Node, error) { return ask("--host", host) })
}

// clearLines clears the line numbers of a script's output, which would be mistaken for lines of the script.
func clearLines(n *yamldoc.Node) {
	n.Line = 0
	for i, e := range n.Entries {
		n.Entries[i].Line = 0
		clearLines(e.Node)
	}
	for _, item := range n.Items {
		clearLines(item)
	}
}

// isListing reports whether root is the saved output of an inventory script or of ansible-inventory --list.
func isListing(root *yamldoc.Node) bool {
	return root.Get("_meta").Get("hostvars").IsMap()
}

// readListing reads the format of inventory scripts. askHost serves those that leave out _meta.hostvars.
func (inv *Inventory) readListing(file string, root *yamldoc.Node, askHost func(string) (*yamldoc.Node, error)) error {
	var hosts []string
	for _, e := range root.Entries {
		if e.Key == "_meta" {
			continue
		}
		names, err := inv.readListedGroup(file, e)
		if err != nil {
			return err
		}
		hosts = append(hosts, names...)
	}
	if isListing(root) {
		known := map[string]*yamldoc.Node{}
		for _, e := range root.Get("_meta").Get("hostvars").Entries {
			known[e.Key] = e.Node
		}
		askHost = func(name string) (*yamldoc.Node, error) { return cmp.Or(known[name], &yamldoc.Node{}), nil }
	}
	for _, name := range unique(hosts) {
		n, err := askHost(name)
		if err != nil {
			return err
		}
		variables, err := inv.variablesOf(file, n, "hostvars of "+name)
		if err != nil {
			return err
		}
		inv.hosts[name].inline.set(variables...)
	}
	return nil
}

func (inv *Inventory) readListedGroup(file string, e yamldoc.Entry) (names []string, err error) {
	g := inv.ensureGroup(e.Key, Origin{file, e.Line})
	hosts, variables, children := e.Node.Get("hosts"), e.Node.Get("vars"), e.Node.Get("children")
	isSection := func(s yamldoc.Entry) bool { return s.Key == "hosts" || s.Key == "vars" || s.Key == "children" }
	if !e.Node.IsMap() {
		hosts = e.Node
	} else if len(e.Node.Entries) > 0 && !slices.ContainsFunc(e.Node.Entries, isSection) {
		// The oldest form: a host with its variables, in a group of its name.
		hosts, variables = &yamldoc.Node{Items: []*yamldoc.Node{{Value: e.Key, Text: e.Key, Line: e.Line}}}, e.Node
	}
	for _, list := range []*yamldoc.Node{hosts, children} {
		_, isList := list.Value.(*py.List)
		if !isList && list.Value != nil || slices.ContainsFunc(list.Items, func(n *yamldoc.Node) bool { return n.Text == "" }) {
			return nil, Origin{file, list.Line}.errorf("hosts and children of the group %s must be lists of names", g.name)
		}
	}
	for _, item := range hosts.Items {
		if _, err := inv.ensureHost(item.Text, 0, g, Origin{file, item.Line}, absolute(file)); err != nil {
			return nil, err
		}
		names = append(names, item.Text)
	}
	for _, item := range children.Items {
		at := Origin{file, item.Line}
		if err := g.addChild(inv.ensureGroup(item.Text, at), at); err != nil {
			return nil, err
		}
	}
	return names, inv.setGroupVariables(g, file, variables)
}
