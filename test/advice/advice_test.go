// Package advice holds each message that advises a command to a scenario that follows it.
package advice

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// mending matches a command that changes something, or the place of one. A command that only shows something leads nowhere new.
var mending = regexp.MustCompile("`spray (cluster|scale|upgrade|reset|remove-node|reboot|etcd|certs renew|kubeconfig|bundle|rotate)[^`]*`|`%s( && [^`]*)?`|ssh-keygen -R")

// manuals describe commands and variables, whatever state a cluster is in.
var manuals = regexp.MustCompile(`/internal/(cli|starter|vars)/|/spec/sections.go`)

// mentions name a command without advising it, or advise one that only shows something.
var mentions = strings.NewReplacer("as `spray cluster` does", "", "`spray cluster --dry-run`", "", "`%s` may say why", "",
	"Sets `%s`", "", "the `%s` image", "", "under `%s`", "")

// unfollowed are the messages whose state the lab cannot make.
var unfollowed = []string{
	"set cilium_version to each minor",   // it has no Cilium
	"use `spray certs renew` until then", // nor Kubernetes before 1.15
}

func TestEachAdviceIsFollowed(t *testing.T) {
	advice := map[string]token.Position{}
	for _, root := range []string{"../../internal", "../../playbooks", "../../roles", "../../engine", "../../inventory"} {
		inspect(t, root, func(n ast.Node, at token.Position) bool {
			if strings.HasSuffix(at.Filename, "_test.go") || manuals.MatchString(at.Filename) {
				return false
			}
			if call, ok := n.(*ast.CallExpr); ok && (calls(call, "Declare") || calls(call, "declare")) { // a variable's help
				return false
			}
			// status puts its commands into its advice with Runs.
			if call, ok := n.(*ast.CallExpr); ok && calls(call, "Runs") && len(call.Args) == 2 {
				advice[text(call.Args[1])] = at
			}
			e, ok := n.(ast.Expr)
			if !ok || text(e) == "%s" {
				return true
			}
			if text(e) != "`%s`" && mending.MatchString(mentions.Replace(text(e))) {
				advice[text(e)] = at
			}
			return false
		})
	}
	if len(advice) < 100 {
		t.Fatalf("only %d messages were found", len(advice))
	}

	left := maps.Clone(advice)
	account := func(words, by string) {
		meant := slices.DeleteFunc(slices.Collect(maps.Keys(advice)), func(message string) bool { return !strings.Contains(message, words) })
		if _, whole := advice[words]; whole {
			meant = []string{words}
		}
		if len(meant) != 1 {
			t.Errorf("%s: %q must be in one message, and is in %q", by, words, meant)
			return
		}
		delete(left, meant[0])
	}
	inspect(t, "../e2e", func(n ast.Node, at token.Position) bool {
		if call, ok := n.(*ast.CallExpr); ok && calls(call, "advises") {
			for _, words := range call.Args[1:] {
				if literal, ok := words.(*ast.BasicLit); ok {
					account(text(literal), at.String())
				}
			}
		}
		return true
	})
	for _, words := range unfollowed {
		before := len(left)
		if account(words, "unfollowed"); len(left) == before {
			t.Errorf("%q is listed as unfollowed, and need not be", words)
		}
	}
	for message, at := range left {
		t.Errorf("%s: no scenario follows this; give some of its words to advises there:\n%s", at, message)
	}
	t.Logf("%d messages, %d of them not followed", len(advice), len(unfollowed))
}

func inspect(t *testing.T, root string, visit func(ast.Node, token.Position) bool) {
	t.Helper()
	files := token.NewFileSet()
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, 0)
		if err == nil {
			ast.Inspect(file, func(n ast.Node) bool { return n != nil && visit(n, files.Position(n.Pos())) })
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func calls(call *ast.CallExpr, name string) bool {
	switch f := call.Fun.(type) {
	case *ast.Ident:
		return f.Name == name
	case *ast.SelectorExpr:
		return f.Sel.Name == name
	}
	return false
}

// text joins the literals of a sum, with %s for all else.
func text(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.BasicLit:
		if s, err := strconv.Unquote(e.Value); err == nil {
			return s
		}
	case *ast.BinaryExpr:
		if left, right := text(e.X), text(e.Y); e.Op == token.ADD && left+right != "%s%s" {
			return left + right
		}
	}
	return "%s"
}
