package cli

import (
	"context"
	"errors"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/playbooks"
)

func certsCommands() []*command {
	return []*command{{
		name: "certs check", summary: "List every certificate with its expiry",
		about: "It reads the files of Kubernetes, etcd and the kubelets, and compares them with what is served. " +
			"It needs only SSH, changes nothing, and exits with 1 if one has expired or a host cannot be asked.",
		examples: []string{"spray certs check", "spray certs check --limit cp1 -o json"},
		sections: asking(own(limitFlag())), uses: spec.ForSurvey, reaches: limitedHosts, run: (*call).checkCerts,
	}, {
		name: "certs renew", summary: "Renew the certificates, also after they have expired",
		about: "It needs neither the API nor etcd, keeps the CAs, and reloads one host at a time. " +
			"After an interruption the same command carries on.",
		examples: []string{"spray certs renew", "spray certs renew --force --limit cp1"},
		sections: changing(own(toggle("force", "also renew those that would gain less than a day"))),
		isRun:    true, uses: spec.ForRenewal, reaches: limitedHosts, run: (*call).renewCerts,
	}}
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

func (c *call) renewCerts() error {
	return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
		return playbooks.RenewCerts(ctx, s, c.flags.Bool("force"))
	})
}
