// Role runs a role that is written in Go, the package journal, on the hosts of an inventory.
// It uses only spray's public packages, so a copy of it builds in a module of your own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/examples/role/journal"
	"github.com/spray/spray/inventory"
)

func main() {
	source := flag.String("i", "hosts.ini", "the inventory")
	pattern := flag.String("limit", "all", "the hosts")
	dryRun := flag.Bool("dry-run", false, "change nothing")
	flag.Parse()
	if err := run(context.Background(), *source, *pattern, *dryRun); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, source, pattern string, dryRun bool) error {
	inv, err := inventory.Load(ctx, inventory.Options{Sources: []string{source}})
	if err != nil {
		return err
	}
	hosts, err := inv.Match(pattern)
	if err != nil {
		return err
	}
	logins := map[string]ssh.Config{}
	for _, host := range hosts {
		if logins[host], err = login(inv, host); err != nil {
			return err
		}
	}
	var graph engine.Graph
	graph.Add(journal.Nodes(hosts, 500)...)

	pool := ssh.NewPool(ssh.Options{})
	recap, err := engine.Run(ctx, &graph, engine.Options{
		Connect: func(host string) engine.Conn { return pool.Conn(logins[host]) },
		DryRun:  dryRun, Holder: "the journal role",
		Events: func(e engine.Event) {
			if e.Kind == engine.EventChange {
				fmt.Printf("[%s] %s\n%s", e.Host, e.Summary, e.Diff)
			}
		},
	})
	if err == nil {
		err = recap.Err()
	}
	return errors.Join(err, pool.Close())
}

// login reads the commonest of Ansible's connection variables. ~/.ssh/config supplies the rest.
func login(inv *inventory.Inventory, host string) (config ssh.Config, err error) {
	config.Name = host
	var args string
	for name, field := range map[string]*string{
		"ansible_host": &config.Address, "ansible_user": &config.User, "ansible_ssh_private_key_file": &config.KeyFile, "ansible_ssh_common_args": &args,
	} {
		value, _, err := inv.Scope(host, nil).Lookup(name)
		if err != nil {
			return config, err
		}
		*field = value.Text
	}
	config.Args, err = ssh.SplitArgs(args)
	return config, err
}
