package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/cli/kubeconfig"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/playbooks"
)

func (c *call) status() error {
	wait, err := duration(c.flags, "wait")
	if err != nil {
		return err
	}
	session, _, err := c.session()
	if err != nil {
		return err
	}
	report, err := playbooks.Status(c.gentle, session, wait)
	if report == nil {
		return err
	}
	if err == nil && !report.Healthy {
		err = errors.New("the cluster is not healthy")
	}
	return errors.Join(c.report(report, report.Write), err)
}

func (c *call) checkCerts() error {
	session, _, err := c.session()
	if err != nil {
		return err
	}
	report, err := playbooks.CheckCerts(c.gentle, session)
	if report == nil {
		return err
	}
	if err == nil && !report.Healthy {
		err = errors.New("not all certificates are in order")
	}
	return errors.Join(c.report(report, report.Write), err)
}

// access reads whose kubeconfig is asked for.
func (c *call) access() (playbooks.Access, error) {
	groups, groupsErr := commaList(c.flags, "group")
	ttl, ttlErr := duration(c.flags, "ttl")
	a := playbooks.Access{User: c.flags.String("for"), Groups: groups, TTL: ttl, OIDC: c.flags.Bool("oidc"), Context: c.flags.String("context")}
	switch {
	case c.flags.IsSet("for") && a.User == "": // an unset shell variable must not give away the administrator's key
		return a, usagef("--for is empty; name a user")
	case c.flags.IsSet("context") && a.Context == "":
		return a, usagef("--context is empty; give it a name, or leave it out")
	case a.User != "" && a.OIDC:
		return a, usagef("give --for or --oidc, not both: with --oidc, the issuer tells who the user is")
	case a.User == "" && (c.flags.IsSet("group") || c.flags.IsSet("ttl")):
		return a, usagef("--group and --ttl need --for NAME")
	case ttlErr == nil && c.flags.IsSet("ttl") && ttl == 0:
		return a, usagef("--ttl is 0; give a time such as 8h")
	}
	return a, errors.Join(groupsErr, ttlErr)
}

func (c *call) kubeconfig() error {
	access, err := c.access()
	if err != nil {
		return err
	}
	session, _, err := c.session()
	if err != nil {
		return err
	}
	config, retired, err := playbooks.Kubeconfig(c.gentle, session, access)
	if user := c.flags.String("user"); err == nil && user != "" && access.User == "" && !access.OIDC {
		c.ui.Info(fmt.Sprintf("--user %s is only the SSH login. For a credential of that user's own, use --for %[1]s.", user))
	}
	switch {
	case err != nil:
		return err
	case c.flags.Bool("merge"):
		return c.merge(config, retired)
	case c.json:
		if config, err = yaml.YAMLToJSON(config); err != nil {
			return err
		}
		config = append(config, '\n')
	}
	// The credentials are what was asked for, so nothing is redacted.
	return c.print(config)
}

func (c *call) merge(config, retired []byte) error {
	merged, err := kubeconfig.Merge(config, retired)
	if err != nil {
		return err
	}
	return c.report(merged, func(w io.Writer) error {
		next := "kubectl uses it now."
		if !merged.Current {
			next = "To switch to it:\n  kubectl config use-context " + engine.Quote(merged.Context)
		}
		_, err := fmt.Fprintf(w, "%s has the context %s.\n%s\n", merged.File, merged.Context, next)
		return err
	})
}

func (c *call) kubeletConfig() error {
	session, inv, err := c.session()
	if err != nil {
		return err
	}
	hosts, err := match(inv, "kubelet-config", c.args[0])
	if err != nil {
		return err
	}
	if len(hosts) > 1 {
		return usagef("%s is %d hosts; name one of %s", c.args[0], len(hosts), abridge(hosts))
	}
	config, err := playbooks.KubeletConfig(c.gentle, session, hosts[0])
	if err != nil {
		return err
	}
	asJSON, err := yaml.YAMLToJSON(config)
	if err != nil {
		return err
	}
	return c.answer(json.RawMessage(asJSON), func(w io.Writer) error {
		_, err := w.Write(config)
		return err
	})
}

func (c *call) inventory() error {
	list, graph, host := c.flags.Bool("list"), c.flags.Bool("graph"), c.flags.IsSet("host")
	switch {
	case !list && !graph && !host, list && graph, host && (list || graph):
		return usagef("give one of --list, --graph and --host")
	case c.flags.Bool("rendered") && !host:
		return usagef("--rendered needs --host")
	case len(c.args) > 0 && !graph:
		return usagef("only --graph takes a group")
	case graph && c.json:
		return usagef("--graph is text; --list gives the groups as JSON")
	}
	inv, err := c.load()
	if err != nil {
		return err
	}
	var answer []byte
	switch {
	case list:
		answer, err = inv.List()
	case graph:
		answer, err = inv.Graph(append(c.args, "all")[0])
	default:
		answer, err = inv.HostVars(c.flags.String("host"), c.flags.Bool("rendered"))
	}
	c.warn(inv.Warnings()...)
	if err := cmp.Or(c.gentle.Err(), err); err != nil {
		return spec.Usage(err)
	}
	// The inventory's passwords are part of what was asked for.
	return c.print(answer)
}

func (c *call) versions() error {
	if c.json {
		type entry struct {
			release.Components
			EndOfLife string `json:"endOfLife"`
		}
		var entries []entry
		for _, r := range release.All() {
			entries = append(entries, entry{r.Components, r.EndOfLife.Format(time.DateOnly)})
		}
		return c.document(struct {
			Default  release.Version `json:"default"`
			Versions []entry         `json:"versions"`
		}{release.Default(), entries})
	}
	header := []string{"KUBERNETES", "ETCD", "CONTAINERD", "RUNC", "COREDNS", "FLANNEL", "END OF LIFE"}
	if c.verbosity > 0 {
		header = append(header, "CNI", "CRICTL", "PAUSE", "NGINX")
	}
	var rows [][]string
	for _, r := range release.All() {
		row := []string{
			r.Kubernetes.String(), r.Etcd.Bare(), r.Containerd.Bare(), r.Runc.Bare(), r.CoreDNS.Bare(), r.Flannel.Bare(),
			r.EndOfLife.Format(time.DateOnly), r.CNI.Bare(), r.Crictl.Bare(), r.Pause, r.Nginx,
		}
		rows = append(rows, row[:len(header)])
	}
	if err := prose.Table(c.stdout, header, rows); err != nil {
		return err
	}
	c.ui.Info(fmt.Sprintf("\nA new cluster gets %s, unless kube_version names any patch of these minors.", release.Default()))
	return nil
}

func (c *call) supportBundle() error {
	return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
		return playbooks.SupportBundle(ctx, s, c.args[0])
	})
}
