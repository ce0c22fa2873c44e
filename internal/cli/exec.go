package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
)

// execResult is the event for a host on which the command ran to its end.
type execResult struct {
	Event  string `json:"event"`
	Host   string `json:"host"`
	Status int    `json:"status"`
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
}

func (c *call) exec() error {
	session, inv, err := c.session()
	if err != nil {
		return err
	}
	hosts, err := match(inv, "the pattern", c.args[0])
	if err != nil {
		return err
	}
	if hosts = withinLimit(hosts, session.Limit); len(hosts) == 0 {
		return usagef("no host of %s is within --limit", c.args[0])
	}
	script := c.args[1]
	if len(c.args) > 2 {
		script = engine.QuoteAll(c.args[1:])
	}
	conns, err := c.connections(session.Source, hosts)
	if err != nil {
		return err
	}
	return c.execOn(hosts, conns, script)
}

func (c *call) connections(source *spec.Source, hosts []string) (map[string]engine.Conn, error) {
	conns := map[string]engine.Conn{}
	for _, m := range source.Machines() {
		conns[m.Name] = c.pool.Conn(m.SSH)
	}
	for _, host := range hosts {
		if conns[host] != nil {
			continue
		}
		// A host without a role, such as the bastion.
		login, err := source.Login(host)
		if err != nil {
			return nil, err
		}
		conns[host] = c.pool.Conn(login)
	}
	c.hideSecrets()
	return conns, nil
}

func (c *call) execOn(hosts []string, conns map[string]engine.Conn, script string) error {
	const step = "exec"
	began := time.Now()
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(c.forks)
	count := func(host string, counts engine.Counts) {
		c.recap.Merge(&engine.Recap{Hosts: map[string]engine.Counts{host: counts}})
	}
	for _, host := range hosts {
		if c.dryRun {
			c.ui.Event(engine.Event{Kind: engine.EventChange, Time: began, Host: host, Step: step, Summary: c.redactor.Redact(script), DryRun: true})
			count(host, engine.Counts{Changed: 1})
			continue
		}
		group.Go(func() error {
			result, err := engine.Result{}, c.gentle.Err()
			if err == nil {
				result, err = conns[host].Exec(c.hard, engine.Command{Script: script})
			}
			mu.Lock()
			defer mu.Unlock()
			switch {
			case errors.Is(err, context.Canceled):
				count(host, engine.Counts{Skipped: 1})
				c.recap.Interrupted = true
				return nil
			case err != nil:
				c.recap.Fail(host, step, err)
				return nil
			case result.Status != 0:
				c.recap.Fail(host, step, fmt.Errorf("exit status %d", result.Status))
			default:
				count(host, engine.Counts{OK: 1})
			}
			return c.showResult(host, result)
		})
	}
	err := group.Wait()
	c.recap.Elapsed = engine.Seconds(time.Since(began))
	return err
}

func (c *call) showResult(host string, r engine.Result) error {
	if c.json {
		return c.event(execResult{"result", host, r.Status, string(r.Stdout), string(r.Stderr)})
	}
	if len(r.Stderr) > 0 {
		c.ui.Info(strings.TrimSuffix(c.prefixed(host, r.Stderr), "\n"))
	}
	return c.print([]byte(c.prefixed(host, r.Stdout)))
}

// prefixed starts each line of output with the host's name. It redacts first, since a key spans lines.
func (c *call) prefixed(host string, output []byte) string {
	var b strings.Builder
	for line := range strings.Lines(c.redactor.Redact(string(output))) {
		b.WriteString(host + ": " + strings.TrimSuffix(line, "\n") + "\n")
	}
	return b.String()
}
