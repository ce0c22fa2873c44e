package health

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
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
		testkit.Same(t, CauseIn(log), want)
	}
}

func TestOnlyACommandThatErasesNothingIsOffered(t *testing.T) {
	f := FromSentence(SeverityProblem, "", "", "a is down (b; c); `spray cluster` starts it, and `spray remove-node a` takes it out")
	testkit.Same(t, []string{f.Text, f.Command}, []string{"a is down (b; c)", "spray cluster"})
	const erases = "a is apart; run `spray remove-node a` and `spray scale`"
	f = FromSentence(SeverityProblem, "", "", erases)
	testkit.Same(t, []string{f.sentence(), f.Command}, []string{erases, ""})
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
		states := testkit.Must(parseUnits("100.00 5.00\n\nLoadState=loaded\n"+strings.ReplaceAll(properties, " ", "\n")+"\n", []steps.Unit{KubeletUnit}))
		testkit.Same(t, states[KubeletUnit].Fault(), want)
	}
}

func TestAPodThatIsNotReadyIsJudgedByWhy(t *testing.T) {
	state := survey.NewState(survey.Request{}, nil, func(spec.Machine) engine.Conn { return nil })
	state.Survey.AddFailed(spec.Machine{Name: "cp1", ControlPlane: true}, nil) // the one way to add a host without asking it
	node := func(ready corev1.ConditionStatus) *corev1.Node {
		return &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}}
	}
	state.Live = &survey.Live{Nodes: map[string]*corev1.Node{"w1": node(corev1.ConditionTrue), "w2": node(corev1.ConditionUnknown)}}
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
		if f, _ := judgePods(state, Workload{Ref: addon.Ref{Kind: c.kind}}, &kube.Readiness{Wanted: c.ready + 1, Ready: c.ready}, []*corev1.Pod{c.pod}); f != nil {
			if got = f.Severity; f.Starting {
				got += ", starting"
			}
		}
		if got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestALogLineIsMasked(t *testing.T) {
	redactor := &ui.Redactor{}
	redactor.Add("hunter2hunter2")
	report := &Report{Findings: []Finding{{Severity: SeverityProblem, Text: "a crashes", Log: "bad password hunter2hunter2"}}}
	report.Conclude(redactor.Redact)
	var text strings.Builder
	testkit.Fails(t, report.Write(&text))
	for _, shown := range []string{text.String(), report.Problems[0], report.Findings[0].Log} {
		if !strings.Contains(shown, "bad password") || strings.Contains(shown, "hunter2") {
			t.Errorf("it shows %q", shown)
		}
	}
}

// A host's own findings are not masked, so a key too many may show a secret.
func TestTheReportHasOnlyItsDocumentedKeys(t *testing.T) {
	finding := Finding{Text: "text", Starting: true, FixedBy: []graph.Milestone{graph.KubeletUp}}
	text := string(testkit.Must(json.Marshal(Report{Hosts: []HostReport{{Findings: []Finding{finding}}}, Findings: []Finding{finding}})))
	testkit.Same(t, regexp.MustCompile(`"[A-Z]\w*":`).FindAllString(text, -1), nil)
	testkit.Same(t, strings.Count(text, `"text":`), 1)
}
