package playbooks

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/ui"
)

func TestTheCauseIsTheLastComplaint(t *testing.T) {
	for log, want := range map[string]string{
		"E0101 bad file\nI0101 failed to say goodbye\nkubelet.service: Main process exited, code=exited, status=1/FAILURE\n": "E0101 bad file",
		"Error: unknown flag: --typo\nUsage:\n":                                 "Error: unknown flag: --typo",
		"sh: etcdctl: not found\nb.service: Main process exited, code=exited\n": "sh: etcdctl: not found",
		"starting\nserving\n": "serving",
		"":                    "",
	} {
		same(t, causeIn(log), want)
	}
}

func TestOnlyACommandThatErasesNothingIsOffered(t *testing.T) {
	f := worded(severityProblem, "", "", "a is down (b; c); `spray cluster` starts it, and `spray remove-node a` takes it out")
	same(t, []string{f.Text, f.Command}, []string{"a is down (b; c)", "spray cluster"})
	const erases = "a is apart; run `spray remove-node a` and `spray scale`"
	f = worded(severityProblem, "", "", erases)
	same(t, []string{f.sentence(), f.Command}, []string{erases, ""})
}

func TestAUnitIsNotWellBetweenTwoCrashes(t *testing.T) {
	for properties, want := range map[string]string{
		"ActiveState=active Result=success NRestarts=0 ActiveEnterTimestampMonotonic=99000000": "",
		"ActiveState=active Result=success NRestarts=4 ActiveEnterTimestampMonotonic=99000000": "has just crashed",
		"ActiveState=active Result=success NRestarts=4 ActiveEnterTimestampMonotonic=50000000": "",
		"ActiveState=activating Result=exit-code":                                              "crashes",
		"ActiveState=inactive Result=success":                                                  "is stopped",
		"ActiveState=inactive Result=success LoadState=not-found":                              "is missing",
	} {
		states := must(parseUnits("100.00 5.00\n\nLoadState=loaded\n"+strings.ReplaceAll(properties, " ", "\n")+"\n", []steps.Unit{kubeletUnit}))
		same(t, states[kubeletUnit].fault(), want)
	}
}

func TestAPodThatIsNotReadyIsJudgedByWhy(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	w.live.Nodes["w2"].Status.Conditions[0].Status = corev1.ConditionUnknown
	pod := func(node, waiting string, age time.Duration) *corev1.Pod {
		p := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}}
		p.Name, p.CreationTimestamp = "p", metav1.NewTime(time.Now().Add(-age))
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: waiting}}}}
		return p
	}
	for name, c := range map[string]struct {
		kind  string
		ready int32
		pod   *corev1.Pod
		want  string
	}{
		"a second replica starts":    {"Deployment", 1, pod("w1", "ContainerCreating", 0), "warning, starting"},
		"and never does":             {"Deployment", 1, pod("w1", "ContainerCreating", time.Hour), "problem"},
		"or crashes":                 {"Deployment", 1, pod("w1", "CrashLoopBackOff", 0), "problem"},
		"or has no node":             {"Deployment", 1, pod("", "ContainerCreating", time.Hour), "warning"},
		"no replica has started":     {"Deployment", 0, pod("w1", "ContainerCreating", 0), "problem, starting"},
		"a node's own pod starts":    {"DaemonSet", 1, pod("w1", "ContainerCreating", 0), "problem, starting"},
		"a dead node's is its fault": {"DaemonSet", 1, pod("w2", "CrashLoopBackOff", time.Hour), ""},
		"unless it was the last":     {"Deployment", 0, pod("w2", "ContainerCreating", time.Hour), "problem"},
	} {
		got := ""
		if f, _ := w.judgePods(workload{Ref: addon.Ref{Kind: c.kind}}, &kube.Standing{Wanted: c.ready + 1, Ready: c.ready}, []*corev1.Pod{c.pod}); f != nil {
			if got = f.Severity; f.starting {
				got += ", starting"
			}
		}
		if got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestEtcdIsJudgedByWhatItCountsAndNotByItsFile(t *testing.T) {
	host := &survey.Host{Etcd: survey.EtcdFiles{Size: 120}}
	for _, c := range []struct {
		size, inUse int64
		alarm       bool
		want        string
	}{
		{70, 70, false, ""},
		{85, 30, false, "warning: spray cluster"},
		{96, 70, false, "problem: spray cluster -e etcd_quota_backend_bytes=240"},
		{40, 40, true, "problem: spray cluster"},
	} {
		got := ""
		for _, f := range judgeSpace(database{host, c.size, c.inUse, 100}, c.alarm) {
			got += f.Severity + ": " + f.Command
		}
		same(t, got, c.want)
	}
}

func TestALogLineIsMasked(t *testing.T) {
	redactor := &ui.Redactor{}
	redactor.Add("hunter2hunter2")
	report := &Report{Findings: []Finding{{Severity: severityProblem, Text: "a crashes", Log: "bad password hunter2hunter2"}}}
	report.conclude(redactor.Redact)
	var text strings.Builder
	fails(t, report.Write(&text))
	for _, shown := range []string{text.String(), report.Problems[0], report.Findings[0].Log} {
		if !strings.Contains(shown, "bad password") || strings.Contains(shown, "hunter2") {
			t.Errorf("it shows %q", shown)
		}
	}
}

func TestAHostThatCannotBeAskedIsNotHealthy(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	w.live.APIErr, w.live.Nodes = &kube.APIDownError{}, nil
	report := w.hostReport(t.Context(), w.spec(), w.survey.Host("w1"))
	same(t, report.state(), "unknown")
	if len(report.findings) == 0 || !strings.Contains(report.findings[0].Text, "could not be checked") {
		t.Errorf("findings = %+v", report.findings)
	}
}
