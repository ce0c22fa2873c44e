// Tasks runs 50 ordinary tasks with spray's engine, as Ansible runs playbook.yml, and prints the recap as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/inventory"
)

func main() {
	source := flag.String("i", "hosts.yaml", "the inventory")
	pattern := flag.String("limit", "all", "the hosts")
	jump := flag.String("jump", "", "the address of a bastion")
	flag.Parse()
	if err := run(context.Background(), *source, *pattern, *jump); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, source, pattern, jump string) error {
	inv, err := inventory.Load(ctx, inventory.Options{Sources: []string{source}})
	if err != nil {
		return err
	}
	hosts, err := inv.Match(pattern)
	if err != nil {
		return err
	}
	var graph engine.Graph
	logins := map[string]ssh.Config{}
	for _, host := range hosts {
		if logins[host], err = login(inv.Scope(host, nil), host, jump); err != nil {
			return err
		}
		graph.Add(engine.Node{Name: "tasks", Host: host, Steps: tasks(host)})
	}
	pool := ssh.NewPool(ssh.Options{})
	recap, err := engine.Run(ctx, &graph, engine.Options{
		Connect: func(host string) engine.Conn { return pool.Conn(logins[host]) }, Holder: "the benchmark",
	})
	if err == nil {
		err = errors.Join(json.NewEncoder(os.Stdout).Encode(recap), recap.Err())
	}
	return errors.Join(err, pool.Close())
}

func login(vars *inventory.Scope, host, jump string) (_ ssh.Config, err error) {
	text := func(name string) string {
		value, _, problem := vars.Lookup(name)
		err = errors.Join(err, problem)
		return value.Text
	}
	config := ssh.Config{Name: host, Address: text("ansible_host"), User: text("ansible_user"), KeyFile: text("ansible_ssh_private_key_file")}
	args, problem := ssh.SplitArgs(text("ansible_ssh_common_args"))
	if config.Args = args; jump != "" {
		config.Jump = &ssh.Config{Name: "bastion", Address: jump, User: config.User, KeyFile: config.KeyFile, Args: args}
	}
	return config, errors.Join(err, problem)
}
