package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/test/lab/internal/lab"
	"github.com/spray/spray/test/lab/internal/parts"
)

const usage = `lab runs real hosts (systemd, sshd) and a mirror for them on this machine. It needs root.

  lab up [--control-planes 1] [--etcd N] [--workers 2] [--mtu 1500] [--disk GB] [--ipv6]
         [--kube-version ` + parts.DefaultKubernetes + `] [--also V,...] [--with PART,...] [--vm]
         [--system [HOST=]KIND,...]
                             boot blank hosts and write their inventory;
                             with --vm, cp1 is a virtual machine
  lab prepare [--kube-version V] [--also V,...] [--with PART,...] [--vm] [--system KIND,...]
                             only build what up would need
  lab add HOST...            boot more hosts (cpN, etcdN, workerN) and add them to the inventory
  lab run -- COMMAND         run a command on the operator's side of the lab's network
  lab exec HOST -- COMMAND   run a command as root inside a host
  lab stop HOST...           cut the power
  lab start HOST...          boot again
  lab wipe HOST...           replace with a blank host at the same address
  lab mirror stop|start      make downloads, apt and the registry refuse connections, or serve again
  lab delay MS               add round-trip time between the operator and every sshd
  lab down                   remove the lab

Every command takes --name NAME (default: $LAB_NAME, else "default").
The lab's files are in $LAB_DIR/NAME, else .lab/NAME.
`

// A request is a checked command line.
type request struct {
	verb, name string
	hosts      []string
	command    []string
	shape      lab.Shape
	versions   parts.Selection
	extras     parts.Extras
	virtual    bool
	delay      time.Duration
}

func parse(args []string) (request, error) {
	var r request
	flags := flag.NewFlagSet("lab", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&r.name, "name", cmp.Or(os.Getenv("LAB_NAME"), "default"), "")
	verb, args, err := positional(flags, args, 1)
	if err != nil {
		return r, err
	}
	if len(verb) == 0 {
		return r, errors.New("name a command")
	}
	switch r.verb = verb[0]; r.verb {
	case "help":
		err = flag.ErrHelp
	case "up", "prepare":
		err = r.parseUp(flags, args)
	case "add", "stop", "start", "wipe":
		if r.hosts, _, err = positional(flags, args, len(args)); err == nil && len(r.hosts) == 0 {
			err = fmt.Errorf("%s needs a host, such as worker1", r.verb)
		}
	case "run", "exec":
		err = r.parseCommand(flags, args)
	case "delay", "_delay":
		err = r.parseDelay(flags, args)
	case "mirror":
		err = r.parseMirror(flags, args)
	case "down", "_serve", "_mirror":
		err = onlyFlags(flags, args)
	default:
		err = fmt.Errorf("there is no command %q", r.verb)
	}
	return r, err
}

func (r *request) parseUp(flags *flag.FlagSet, args []string) (err error) {
	version := flags.String("kube-version", parts.DefaultKubernetes, "")
	also, with, systems := listFlag(flags, "also"), listFlag(flags, "with"), listFlag(flags, "system")
	flags.BoolVar(&r.virtual, "vm", false, "")
	if r.verb == "up" {
		flags.IntVar(&r.shape.ControlPlanes, "control-planes", 1, "")
		flags.IntVar(&r.shape.Etcd, "etcd", 0, "")
		flags.IntVar(&r.shape.Workers, "workers", 2, "")
		flags.IntVar(&r.shape.MTU, "mtu", 1500, "")
		flags.IntVar(&r.shape.DiskGB, "disk", 0, "")
		flags.BoolVar(&r.shape.IPv6, "ipv6", false, "")
	}
	if err := onlyFlags(flags, args); err != nil {
		return err
	}
	for _, request := range *systems {
		host, kind, named := strings.Cut(request, "=")
		if !named {
			host, kind = "", request
		}
		if err := parts.CheckKind(kind); err != nil {
			return err
		}
		if r.shape.Systems == nil {
			r.shape.Systems = map[string]string{}
		}
		r.shape.Systems[host] = kind
	}
	if r.extras, err = parts.SelectExtras(*with...); err != nil {
		return err
	}
	if r.versions, err = parts.Select(append([]string{*version}, *also...)...); err != nil || r.verb != "up" {
		return err
	}
	return r.shape.Check()
}

// listFlag may be repeated, and takes values with commas between them.
func listFlag(flags *flag.FlagSet, name string) *[]string {
	var values []string
	flags.Func(name, "", func(list string) error {
		values = append(values, strings.FieldsFunc(list, func(c rune) bool { return c == ',' })...)
		return nil
	})
	return &values
}

func (r *request) parseMirror(flags *flag.FlagSet, args []string) error {
	words, _, err := positional(flags, args, len(args))
	if err != nil {
		return err
	}
	action := strings.Join(words, " ")
	if action != "stop" && action != "start" {
		return errors.New("mirror needs stop or start")
	}
	r.verb += " " + action
	return nil
}

func (r *request) parseCommand(flags *flag.FlagSet, args []string) (err error) {
	if r.verb == "exec" {
		if r.hosts, args, err = positional(flags, args, 1); err != nil {
			return err
		}
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	if r.command = flags.Args(); len(r.command) == 0 {
		return errors.New("name what to run: lab run -- COMMAND, or lab exec HOST -- COMMAND")
	}
	return nil
}

func (r *request) parseDelay(flags *flag.FlagSet, args []string) error {
	words, _, err := positional(flags, args, len(args))
	if err != nil {
		return err
	}
	ms, err := strconv.Atoi(strings.Join(words, " "))
	if err != nil || ms < 0 || ms > 60000 {
		return errors.New("delay needs a number of milliseconds, from 0 to 60000")
	}
	r.delay = time.Duration(ms) * time.Millisecond
	return nil
}

// positional takes up to n arguments, and the flags before each of them.
func positional(flags *flag.FlagSet, args []string, n int) (words, rest []string, err error) {
	for len(words) < n {
		if err := flags.Parse(args); err != nil {
			return nil, nil, err
		}
		if flags.NArg() == 0 {
			return words, nil, nil
		}
		words, args = append(words, flags.Arg(0)), flags.Args()[1:]
	}
	return words, args, nil
}

func onlyFlags(flags *flag.FlagSet, args []string) error {
	words, _, err := positional(flags, args, 1)
	if len(words) > 0 {
		return fmt.Errorf("unexpected argument %q", words[0])
	}
	return err
}
