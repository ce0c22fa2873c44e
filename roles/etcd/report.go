package etcd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// Report is the answer of `spray etcd status`. Its lists are never null.
type Report struct {
	Healthy  bool           `json:"healthy"`
	Members  []MemberReport `json:"members"`
	Problems []string       `json:"problems"`
	Warnings []string       `json:"warnings"`
}

// MemberReport is the state of one member. What it did not tell is zero.
type MemberReport struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	Host     string   `json:"host"`
	Version  string   `json:"version"`
	Healthy  bool     `json:"healthy"`
	Leader   bool     `json:"leader"`
	Learner  bool     `json:"learner"`
	Revision int64    `json:"revision"`
	Size     int64    `json:"size_bytes"`
	InUse    int64    `json:"in_use_bytes"`
	Quota    int64    `json:"quota_bytes"`
	Alarms   []string `json:"alarms"`
}

// Status asks each member for its state and its size.
func Status(ctx context.Context, r *survey.State, client *etcdclient.Client) *Report {
	report := &Report{Members: []MemberReport{}}
	report.Members = append(report.Members, parallel.Map(0, r.Live.Etcd.Members, func(m *etcdclient.Member) MemberReport {
		own := MemberReport{
			ID: strconv.FormatUint(m.ID, 16), Name: m.Name, Host: m.Host, Healthy: m.Healthy(), Leader: m.Leader, Learner: m.Learner,
			Revision: m.Revision, Quota: MemberQuota(r, m), Alarms: append([]string{}, m.Alarms...),
		}
		if !m.Version.IsZero() {
			own.Version = m.Version.Bare()
			own.Size, own.InUse, _ = client.Space(ctx, m) // its health has the reason for an error
		}
		return own
	})...)
	whole := health.Report{Findings: append(Findings(r, nil), SpaceFindings(ctx, r)...)}
	whole.Conclude(func(text string) string { return text })
	report.Healthy, report.Problems, report.Warnings = whole.Healthy, whole.Problems, whole.Warnings
	return report
}

// Write prints the report for people.
func (r *Report) Write(w io.Writer) error {
	var rows [][]string
	for _, m := range r.Members {
		role := vars.If(m.Leader, "leader", vars.If(m.Learner, "learner", "follower"))
		row := []string{cmp.Or(m.Name, m.ID), cmp.Or(m.Host, "-"), "DOWN", "-", "-", "-", "-", "-", cmp.Or(strings.Join(m.Alarms, ","), "-")}
		if m.Version != "" {
			quota := vars.If(m.Quota == math.MaxInt64, "none", engine.Megabytes(m.Quota))
			copy(row[2:], []string{vars.If(m.Healthy, role, "DOWN"), m.Version, fmt.Sprint(m.Revision), engine.Megabytes(m.Size), engine.Megabytes(m.InUse), quota})
		}
		rows = append(rows, row)
	}
	if err := prose.Table(w, []string{"MEMBER", "HOST", "STATE", "VERSION", "REVISION", "SIZE", "IN USE", "QUOTA", "ALARMS"}, rows); err != nil {
		return err
	}
	_, err := io.WriteString(w, health.Remarks(r.Warnings, r.Problems)+vars.If(r.Healthy, "etcd is healthy.\n", ""))
	return err
}
