package playbooks

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/ui"
)

// expiryWarning is how many days before a certificate's end the warnings begin.
const expiryWarning = 30

// CertReport lists a cluster's certificates.
type CertReport struct {
	// Healthy says that there are no Problems.
	Healthy      bool       `json:"healthy"`
	Certificates []CertInfo `json:"certificates"`
	Problems     []string   `json:"problems"`
	Warnings     []string   `json:"warnings"`
}

// CertInfo is one certificate of one host. One that is served, but is in no file, has an empty File.
type CertInfo struct {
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

func certInfo(host string, held survey.Held) CertInfo {
	c := held.Leaf
	return CertInfo{
		Host: host, File: held.File, Use: held.Use, Subject: c.Subject.CommonName, Issuer: c.Issuer.CommonName,
		Serial: c.SerialNumber.Text(16), Expires: c.NotAfter.UTC(), Days: daysUntil(c.NotAfter),
	}
}

// CheckCerts reports on every certificate, in the hosts' files and as served. It needs neither the API nor etcd.
func CheckCerts(ctx context.Context, s *Session) (*CertReport, error) {
	r := s.newRun()
	if err := r.visit(ctx, r.machines(func(m spec.Machine) bool { return r.selects(m.Name) })); err != nil {
		return nil, err
	}
	hosts := r.survey.Hosts()
	parts := make([]CertReport, len(hosts))
	var g errgroup.Group
	g.SetLimit(r.Forks)
	for i, h := range hosts {
		g.Go(func() error { parts[i] = hostCerts(ctx, h); return nil })
	}
	_ = g.Wait() // none fails

	report := &CertReport{Certificates: []CertInfo{}, Problems: []string{}, Warnings: []string{}}
	if err := r.identify(); err != nil {
		report.Problems = append(report.Problems, err.Error())
	}
	for _, part := range parts {
		report.Certificates = append(report.Certificates, part.Certificates...)
		report.Problems, report.Warnings = append(report.Problems, part.Problems...), append(report.Warnings, part.Warnings...)
	}
	if len(report.Certificates)+len(report.Problems) == 0 {
		return nil, errors.New("the hosts have no certificates; `spray cluster` installs a cluster")
	}
	report.Healthy = len(report.Problems) == 0
	return report, ctx.Err()
}

func hostCerts(ctx context.Context, h *survey.Host) CertReport {
	if !h.Reachable() {
		return CertReport{Problems: []string{fmt.Sprintf("%s cannot be reached: %v", h.Name, h.WhyUnreachable())}}
	}
	held, err := h.Certificates(ctx)
	if err != nil {
		return CertReport{Problems: []string{fmt.Sprintf("%s: %v", h.Name, err)}}
	}
	served := map[survey.Listener]*x509.Certificate{}
	for _, l := range h.Listeners() {
		served[l], _ = probe.Certificate(ctx, h.Target, l.Address) // why it is down is for `spray status` to say
	}
	return judgeCerts(h.Name, held, h.Listeners(), served)
}

// judgeCerts makes one host's part of the report, with one line for all files that have the same fault.
func judgeCerts(host string, held []survey.Held, listeners []survey.Listener, served map[survey.Listener]*x509.Certificate) (report CertReport) {
	damaged := map[string][]string{}
	for _, c := range held {
		if c.Leaf == nil {
			damaged[mendDamaged(host, c)] = append(damaged[mendDamaged(host, c)], c.File)
		} else {
			report.Certificates = append(report.Certificates, certInfo(host, c))
		}
	}
	for _, way := range slices.Sorted(maps.Keys(damaged)) {
		report.Problems = append(report.Problems, fmt.Sprintf("%s has no certificate in %s; %s", host, strings.Join(damaged[way], ", "), way))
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
		i := slices.IndexFunc(report.Certificates, func(c CertInfo) bool { return c.File == l.File })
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

// mendDamaged returns the advice for a file that holds no certificate.
func mendDamaged(host string, c survey.Held) string {
	switch {
	case c.Use == survey.UseAuthority:
		return "if another control plane has that authority, `" + execOn(host, "mv", c.File, c.File+".damaged") +
			" && spray cluster` copies it from there; else put it back from a backup"
	case c.Use == survey.UseKubeletServing, c.File == layout.KubeletCert:
		return "`spray certs renew --limit " + host + "` replaces what is damaged"
	}
	return "`spray cluster` writes what is damaged"
}

func (r *CertReport) judgeExpiry(host string) {
	const renew = "`spray certs renew` renews them"
	ways := map[survey.Use]string{survey.UseAuthority: "spray does not replace authorities", survey.UseOther: "spray neither uses nor renews them"}
	type fault struct {
		expired bool
		way     string
	}
	var faults []fault
	files := map[fault][]string{}
	for _, c := range r.Certificates {
		if c.Days >= expiryWarning {
			continue
		}
		f := fault{c.Days < 0, renew}
		if way, ok := ways[c.Use]; ok {
			f.way = way
		}
		if files[f] = append(files[f], c.File[strings.LastIndexByte(c.File, '/')+1:]); len(files[f]) == 1 {
			faults = append(faults, f)
		}
	}
	for _, f := range faults {
		when, list := fmt.Sprintf("expire within %d days", expiryWarning), &r.Warnings
		if f.expired {
			when = "have expired"
		}
		if f.expired && f.way != ways[survey.UseOther] {
			list = &r.Problems
		}
		*list = append(*list, fmt.Sprintf("certificates on %s %s (%s); %s", host, when, strings.Join(files[f], ", "), f.way))
	}
}

// Write prints the report for people. A host gets a line of its own, so that long paths fit 80 columns.
func (r *CertReport) Write(w io.Writer) error {
	var rows [][]string
	for i, c := range r.Certificates {
		if i == 0 || c.Host != r.Certificates[i-1].Host {
			rows = append(rows, []string{c.Host})
		}
		left, served := strconv.Itoa(c.Days)+"d", ""
		if c.Days < 0 {
			left = "EXPIRED"
		}
		if c.ServedBy != "" {
			served = "yes"
		}
		rows = append(rows, []string{"  " + cmp.Or(c.File, "(in no file; from "+c.ServedBy+")"), c.Expires.Format(time.DateOnly), left, served})
	}
	if err := ui.Table(w, []string{"HOST AND FILE", "EXPIRES", "LEFT", "SERVED"}, rows); err != nil {
		return err
	}
	_, err := io.WriteString(w, remarks(r.Warnings, r.Problems))
	return err
}
