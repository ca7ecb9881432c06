package rollout

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"knative.dev/serving/pkg/reconciler/route/traffic"
)

var now = time.Unix(1_800_000_000, 1)

// schedule has fields that Knative 1.21 does not know, and its keys in the order of an edit.
const schedule = `{"configurations":[{"configurationName":"app","future":[1.50],"percent":50,` +
	`"revisions":[{"future":1,"percent":40,"revisionName":"v1"},{"percent":9,"revisionName":"v2"},{"percent":1,"revisionName":"v3"}],` +
	`"stepParams":{"future":true,"nextStepTime":1800000001000000001,"starttime":1799999999000000007,"stepDuration":1000000000,"stepSize":2}},` +
	`{"configurationName":"other","percent":50,"revisions":[{"percent":50,"revisionName":"o1"}],"stepParams":{}}],"future":"x"}`

func TestPaceKeepsWhatItDoesNotKnow(t *testing.T) {
	want := strings.NewReplacer(
		`"percent":40`, `"percent":30`, `{"percent":9,"revisionName":"v2"},`, ``, `"percent":1,`, `"percent":20,`, `1800000001000000001`, `1800000061000000001`,
	).Replace(schedule)
	paced := Pace(schedule, "v3", 0.4, Lease, now)
	if paced != want {
		t.Fatalf("got  %s\nwant %s", paced, want)
	}
	if again := Pace(paced, "v3", 0.1, Lease, now.Add(Lease/2)); again != paced {
		t.Errorf("It goes back, or renews its lease early: %s", again)
	}
	if renewed := Pace(paced, "v3", 0.4, Lease, now.Add(Lease/2+time.Second)); renewed == paced {
		t.Error("It does not renew its lease")
	}
}

func TestNoCutOfARewoundRolloutMakesKnativePanic(t *testing.T) {
	rewound := Rewind(Pace(schedule, "v3", 0.9, LongLease, now), "v3")
	if got := step(t, rewound, now.Add(LongLease)); got != 1 {
		t.Errorf("v3 has %d%% in %s", got, rewound)
	}
	for percent := 1; percent < 50; percent++ {
		goal := traffic.Rollout{Configurations: []*traffic.ConfigurationRollout{{ConfigurationName: "app", Percent: percent, Revisions: []traffic.RevisionRollout{{RevisionName: "v3", Percent: percent}}}}}
		goal.Step(t.Context(), &traffic.Rollout{Configurations: Read(rewound)}, now.UnixNano())
	}
	if got := step(t, Pace(rewound, "v3", 0, Lease, now), now.Add(2*Lease)); got != 3 {
		t.Errorf("The long lease outlasts its cause: v3 has %d%%", got)
	}
}

// step is a pass of Knative's Route reconciler, and returns the newest Revision's percentage.
func step(t *testing.T, text string, at time.Time) int {
	t.Helper()
	var previous traffic.Rollout
	if err := json.Unmarshal([]byte(text), &previous); err != nil || !previous.Validate() {
		t.Fatalf("Knative discards %s: %v", text, err)
	}
	goal := traffic.Rollout{Configurations: []*traffic.ConfigurationRollout{{ConfigurationName: "app", Percent: 50, Revisions: []traffic.RevisionRollout{{RevisionName: "v3", Percent: 50}}}}}
	next, _ := goal.Step(t.Context(), &previous, at.UnixNano())
	revisions := next.Configurations[0].Revisions
	return revisions[len(revisions)-1].Percent
}

func TestKnativeFollowsAnEditAndGoesOnWithoutOne(t *testing.T) {
	paced := Pace(schedule, "v3", 0.4, Lease, now)
	for name, c := range map[string]struct {
		text    string
		after   time.Duration
		percent int
	}{
		"within the lease": {paced, Lease, 20},
		"after it":         {paced, Lease + time.Second, 22},
		"released":         {Release(paced, "v3", now), time.Second, 22},
		"complete":         {Pace(paced, "v3", 1, Lease, now), 0, 50},
	} {
		if got := step(t, c.text, now.Add(c.after)); got != c.percent {
			t.Errorf("%s: %d%%, want %d%%", name, got, c.percent)
		}
	}
}

func TestOtherFormsAreLeftAlone(t *testing.T) {
	for name, change := range map[string][2]string{
		"no JSON":           {`{`, `[`},
		"another Revision":  {`"v3"`, `"v4"`},
		"not yet scheduled": {`"stepSize":2`, `"stepSize":0`},
		"a wrong sum":       {`"percent":9`, `"percent":8`},
		"a renamed timer":   {`nextStepTime`, `nextStep`},
		"another spelling":  {`stepParams":{"f`, `StepParams":{"f`},
		"a null target":     {`"configurations":[`, `"configurations":[null,`},
	} {
		if text := strings.Replace(schedule, change[0], change[1], 1); Pace(text, "v3", 0.5, Lease, now) != text {
			t.Errorf("%s: it is edited", name)
		}
	}
}

func FuzzPace(f *testing.F) {
	f.Add(schedule, uint8(40))
	f.Fuzz(func(t *testing.T, text string, percent uint8) {
		paced := Pace(text, "v3", float64(percent)/100, Lease, now)
		if paced != text && Read(paced) == nil {
			t.Errorf("Knative would discard %s", paced)
		}
		if again := Pace(paced, "v3", float64(percent)/100, Lease, now); again != paced {
			t.Errorf("It writes for ever: %s, then %s", paced, again)
		}
	})
}
