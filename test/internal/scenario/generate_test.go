package scenario

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestShrinkKeepsOnlyWhatFails(t *testing.T) {
	crashesInAQuota := func(s Scenario) bool {
		return len(s.Cluster.Quotas) > 0 && slices.ContainsFunc(s.Story, func(e Event) bool {
			deploy, ok := e.Action.(Deploy)
			return ok && deploy.With.Flaw == Crashes
		})
	}
	shrunk := 0
	for seed := range uint64(500) {
		s := Generate(seed)
		if !crashesInAQuota(s) {
			continue
		}
		shrunk++
		small := Shrink(s, crashesInAQuota)
		if !crashesInAQuota(small) || len(small.Services) != 1 || len(small.Story) != 1 || len(small.Services[0].Settings) > 0 || small.Cluster.Activators > 1 {
			t.Errorf("seed %d shrinks to:\n%v", seed, small)
		}
		if !reflect.DeepEqual(s, Generate(seed)) {
			t.Errorf("seed %d was changed by shrinking, or is not always the same", seed)
		}
	}
	if shrunk == 0 {
		t.Error("nothing was shrunk")
	}
}

// The Actions are read from the sources and the settings from the manual, so that a new one must be drawn too.
func TestAThousandSeedsHaveSomeOfEverything(t *testing.T) {
	var stories strings.Builder
	for seed := range uint64(1000) {
		s := Generate(seed + 1)
		fmt.Fprint(&stories, s)
		for _, event := range s.Story {
			fmt.Fprintf(&stories, "%T\n", event.Action)
		}
	}
	parts := []string{
		"4 activators", "3 autoscalers", "GPUs", "a quota", "behind", "at random", "no load", "rollout-duration", "hostile", "timeout", "more,", "created at",
		string(NeverStarts), string(Crashes), string(LaterPodsCrash), string(FirstPodFlaps), string(WrongSelector), string(MissingVolume), string(HomesNeverStart),
		"100% to v1", "scale-buffer auto", "inherit-scale false", "concurrency 0", "unready while busy", "an engine", "in config-autoscaler", "on the Namespace",
		"a second of 10ms", "a second of 30m0s", "start-up 1s", "start-up 15m0s", "metrics stop for 30m0s", "is down for 30m0s",
	}
	find := func(file, pattern string, least int) (names []string) {
		text, err := os.ReadFile(file)
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
			names = append(names, match[1])
		}
		if len(names) < least {
			t.Fatalf("%s has only %v (%v)", file, names, err)
		}
		return names
	}
	for _, action := range slices.Concat(find("scenario.go", `(?m)^\t(\w+) struct`, 17), find("fibers.go", `(?m)^\t(\w+) struct`, 2)) {
		parts = append(parts, "scenario."+action+"\n")
	}
	for _, setting := range find("../../../docs/settings.md", "(?m)(?:^\\| |^\\| `[a-z-]+`, )`([a-z]+(?:-[a-z]+)+)`", 20) {
		parts = append(parts, " "+setting+" ")
	}
	for _, part := range append(parts, " scale-buffer-max ", " max-fibers ") {
		if !strings.Contains(stories.String(), part) {
			t.Errorf("no story has %q", part)
		}
	}
}

func TestOneSeedInTenIsSlow(t *testing.T) {
	var slow int
	for seed := range uint64(1000) {
		s := Generate(seed)
		if largest(s.Services, func(service Service) time.Duration { return max(service.Startup, service.Work) }) > time.Minute {
			slow++
		}
	}
	if slow < 100 {
		t.Errorf("%d of 1000 have a request or a start of over a minute", slow)
	}
}

func TestArrivalsFollowTheStory(t *testing.T) {
	service := Service{Name: app, Load: Load{PerSecond: 1, Work: second}}
	s := Scenario{Story: []Event{
		{2500 * time.Millisecond, SetLoad{app, Load{}}}, {4 * second, SetLoad{"other/app", Load{PerSecond: 9}}},
		{10 * second, SetLoad{app, Load{PerSecond: 0.5}}}, {15 * second, SetLoad{app, Load{}}},
	}}
	next := s.Arrivals(service, -second)
	for _, want := range []time.Duration{0, second, 2 * second, 12 * second, 14 * second, Never} {
		if got := next().At; got != want {
			t.Fatalf("a request comes at %v, want %v", got, want)
		}
	}
}
