// Package certs checks the cluster's certificates.
package certs

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// Role checks each host's certificates.
type Role struct{ spec.NoVariables }

// Examine checks the certificates on which the cluster depends. `spray certs check` has the others too.
func (Role) Examine(e *health.Exam) {
	e.Check(health.ComponentCerts, func(ctx context.Context) (found []health.Finding, _ error) {
		held, err := e.Has.Certificates(ctx)
		held = slices.DeleteFunc(held, func(c survey.Held) bool { return c.Use == survey.UseOther || c.File == layout.KubeletServingCert })
		judged := judgeCerts(e.Has.Name, held, nil, nil)
		for _, c := range judged.Certificates {
			if e.Report.CertificateDays == nil || c.Days < *e.Report.CertificateDays {
				e.Report.CertificateDays = new(c.Days)
			}
		}
		for _, sentence := range judged.Problems {
			found = append(found, health.FromSentence(health.SeverityProblem, e.Has.Name, health.ComponentCerts, sentence))
		}
		for _, sentence := range judged.Warnings {
			found = append(found, health.FromSentence(health.SeverityWarning, e.Has.Name, health.ComponentCerts, sentence))
		}
		return found, err
	})
}

// expiryWarning is how many days before a certificate's end the warnings begin.
const expiryWarning = 30

// Report lists a cluster's certificates.
type Report struct {
	// Healthy says that there are no Problems.
	Healthy      bool          `json:"healthy"`
	Certificates []Certificate `json:"certificates"`
	Problems     []string      `json:"problems"`
	Warnings     []string      `json:"warnings"`
}

// Certificate is one certificate of one host. One that is served, but is in no file, has an empty File.
type Certificate struct {
	Host    string     `json:"host"`
	File    string     `json:"file"`
	Use     survey.Use `json:"use"`
	Subject string     `json:"subject"`
	Issuer  string     `json:"issuer"`
	Serial  string     `json:"serial"`
	Expires time.Time  `json:"expires"`
	Days    int        `json:"days"` // negative once it has expired
	// ServedBy names the service that presented it just now.
	ServedBy string `json:"served_by"`
}

func daysUntil(t time.Time) int { return int(math.Floor(time.Until(t).Hours() / 24)) }

func certInfo(host string, held survey.Held) Certificate {
	c := held.Leaf
	return Certificate{
		Host: host, File: held.File, Use: held.Use, Subject: c.Subject.CommonName, Issuer: c.Issuer.CommonName,
		Serial: c.SerialNumber.Text(16), Expires: c.NotAfter.UTC(), Days: daysUntil(c.NotAfter),
	}
}

// CheckHost reports on the certificates that a host has and serves.
func CheckHost(ctx context.Context, h *survey.Host) Report {
	if !h.Reachable() {
		return Report{Problems: []string{fmt.Sprintf("%s cannot be reached: %v", h.Name, h.WhyUnreachable())}}
	}
	held, err := h.Certificates(ctx)
	if err != nil {
		return Report{Problems: []string{fmt.Sprintf("%s: %v", h.Name, err)}}
	}
	served := map[survey.Listener]*x509.Certificate{}
	for _, l := range h.Listeners() {
		served[l], _ = probe.Certificate(ctx, h.Target, l.Address) // why it is down is for `spray status` to say
	}
	return judgeCerts(h.Name, held, h.Listeners(), served)
}

// judgeCerts makes one host's part of the report, with one line for all files that have the same fault.
func judgeCerts(host string, held []survey.Held, listeners []survey.Listener, served map[survey.Listener]*x509.Certificate) (report Report) {
	damaged := map[string][]string{}
	for _, c := range held {
		if c.Leaf == nil {
			damaged[damageAdvice(host, c)] = append(damaged[damageAdvice(host, c)], c.File)
		} else {
			report.Certificates = append(report.Certificates, certInfo(host, c))
		}
	}
	for _, advice := range slices.Sorted(maps.Keys(damaged)) {
		report.Problems = append(report.Problems, fmt.Sprintf("%s has no certificate in %s; %s", host, strings.Join(damaged[advice], ", "), advice))
	}
	report.judgeExpiry(host)
	for _, l := range listeners {
		leaf := served[l]
		if leaf == nil {
			report.Warnings = append(report.Warnings, fmt.Sprintf("the %s of %s does not answer, so what it serves is unknown", l.Name, host))
			continue
		}
		info := certInfo(host, survey.Held{Use: survey.UseOther, Leaf: leaf})
		info.ServedBy = l.Name
		i := slices.IndexFunc(report.Certificates, func(c Certificate) bool { return c.File == l.File })
		if i >= 0 && report.Certificates[i].Serial == info.Serial && report.Certificates[i].Expires.Equal(info.Expires) {
			report.Certificates[i].ServedBy = l.Name
			continue
		}
		if i >= 0 {
			info.Use = report.Certificates[i].Use
		}
		report.Certificates = append(report.Certificates, info)
		report.Problems = append(report.Problems, fmt.Sprintf("the %s of %s serves another certificate than %s; `spray certs renew --force --limit %[2]s` reloads it", l.Name, host, l.File))
	}
	return report
}

// damageAdvice returns the advice for a file that holds no certificate.
func damageAdvice(host string, c survey.Held) string {
	switch {
	case c.Use == survey.UseCA:
		return "if another control plane has that CA, `" + health.ExecOn(host, "mv", c.File, c.File+".damaged") +
			" && spray cluster` copies it from there; else put it back from a backup"
	case c.Use == survey.UseKubeletServing, c.File == layout.KubeletCert:
		return "`spray certs renew --limit " + host + "` replaces what is damaged"
	}
	return "`spray cluster` writes what is damaged"
}

// judgeExpiry adds a problem or a warning for the certificates that have expired, or soon will.
func (r *Report) judgeExpiry(host string) {
	const renew = "`spray certs renew` renews them"
	adviceFor := map[survey.Use]string{survey.UseCA: "`spray rotate ca` replaces a CA while it is still valid", survey.UseOther: "spray neither uses nor renews them"}
	type fault struct {
		expired bool
		advice  string
	}
	var faults []fault
	files := map[fault][]string{}
	for _, c := range r.Certificates {
		if c.Days >= expiryWarning {
			continue
		}
		f := fault{c.Days < 0, cmp.Or(adviceFor[c.Use], renew)}
		if files[f] = append(files[f], c.File[strings.LastIndexByte(c.File, '/')+1:]); len(files[f]) == 1 {
			faults = append(faults, f)
		}
	}
	for _, f := range faults {
		when := vars.If(f.expired, "have expired", fmt.Sprintf("expire within %d days", expiryWarning))
		list := vars.If(f.expired && f.advice != adviceFor[survey.UseOther], &r.Problems, &r.Warnings)
		*list = append(*list, fmt.Sprintf("certificates on %s %s (%s); %s", host, when, strings.Join(files[f], ", "), f.advice))
	}
}

// Write prints the report for people. A host gets a line of its own, so that long paths fit 80 columns.
func (r *Report) Write(w io.Writer) error {
	var rows [][]string
	for i, c := range r.Certificates {
		if i == 0 || c.Host != r.Certificates[i-1].Host {
			rows = append(rows, []string{c.Host})
		}
		left := vars.If(c.Days < 0, "EXPIRED", strconv.Itoa(c.Days)+"d")
		served := vars.If(c.ServedBy != "", "yes", "")
		rows = append(rows, []string{"  " + cmp.Or(c.File, "(in no file; from "+c.ServedBy+")"), c.Expires.Format(time.DateOnly), left, served})
	}
	if err := prose.Table(w, []string{"HOST AND FILE", "EXPIRES", "LEFT", "SERVED"}, rows); err != nil {
		return err
	}
	_, err := io.WriteString(w, health.Remarks(r.Warnings, r.Problems))
	return err
}

// CheckCAs refuses a damaged or expired CA, since nothing would trust what it issues. It warns of one with less than a year left.
func CheckCAs(r *survey.State) error {
	for _, ca := range []pki.Pair{r.Survey.Keys.Cluster, r.Survey.Keys.FrontProxy, r.Survey.Keys.Etcd} {
		switch leaf, err := pki.Leaf(ca.Cert); {
		case err != nil:
			return fmt.Errorf("a CA is damaged (%w); `spray certs check` names its file, to be put back from a backup", err)
		case time.Now().After(leaf.NotAfter):
			return fmt.Errorf("the CA %s expired on %s, and only a valid one can be rotated; sign its certificate again with the same key, "+
				"put that on every host that has the old one, and run again", leaf.Subject.CommonName, leaf.NotAfter.Format(time.DateOnly))
		case daysUntil(leaf.NotAfter) < 365:
			r.Warn(fmt.Sprintf("the CA %s expires on %s, and all that it has issued with it", leaf.Subject.CommonName, leaf.NotAfter.Format(time.DateOnly)))
		}
	}
	return nil
}

// CheckRestartable refuses to restart kubelets that would not come back, or that no API server would hear from.
func CheckRestartable(r *survey.State) error {
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.Joined && r.Selects(h.Name) }) {
		lacks := slices.Clone(h.KubeletLacks)
		if _, err := pki.Leaf(h.Keys.Cluster.Cert); err != nil {
			lacks = append(lacks, "a certificate in "+layout.KubePair(h.Paths, "ca").Cert)
		}
		if len(lacks) > 0 {
			return fmt.Errorf("%s lacks %s, so its kubelet would not start again; run `spray cluster` first", h.Name, strings.Join(lacks, " and "))
		}
	}
	if planes := r.Survey.Reachable((*survey.Host).RanControlPlane); len(planes) > 0 && !slices.ContainsFunc(planes, func(h *survey.Host) bool { return h.APIServer != nil }) {
		return LostManifest(planes[0])
	}
	return nil
}

// LostManifest returns the error for a control plane whose API server has no manifest.
func LostManifest(h *survey.Host) error {
	return fmt.Errorf("%s has lost its API server's manifest; run `spray cluster` first", h.Name)
}
