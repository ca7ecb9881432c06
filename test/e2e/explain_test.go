//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/headroom/headroom/internal/cli/explain"
	"github.com/headroom/headroom/test/internal/kit"
)

// explanation runs headroom explain on the namespace's Service.
func explanation(s *kit.Space, args ...string) (string, error) {
	command, output := headroom(s, append([]string{"explain", kit.Name}, args...)...)
	err := command.Run()
	return output.String(), err
}

// explains returns an error unless the explanation matches a pattern.
func explains(s *kit.Space, pattern string, args ...string) error {
	if output, _ := explanation(s, args...); !regexp.MustCompile(pattern).MatchString(output) {
		return fmt.Errorf("the explanation does not match %s:\n%s", pattern, output)
	}
	return nil
}

func TestExplainsARollout(t *testing.T) {
	s := together(t)
	first, load := s.Busy(steady(0, nil), 4, fourPods)
	next := s.Deploy(steady(10*time.Second, kit.Settings{"scale-buffer": "3", "max-scale": "6"}))
	s.Eventually(patience, func() error {
		return explains(s, next+`: 0% of the traffic, not ready(?s:.*)Floor +[45]  inherited from `+first+`, until [\d:]{8} at the latest\n +Buffer +\+3  scale-buffer\n +Bound +6  max-scale\n`+
			` +Pods +6  \d ready\n(?s:.*)Waiting +for 6 pods(?s:.*)`+first+`: 100% of the traffic, ready\n +Load +[23]\.`)
	})
	s.AwaitServing(next)
	output, err := explanation(s, "-o", "json")
	var service explain.Service
	s.Check(errors.Join(err, json.Unmarshal([]byte(output), &service)))
	if r := service.Revisions[0]; r.Name != next || r.TrafficPercent != 100 || r.Decision == nil || r.Decision.Pods.Total != r.AskedPods {
		t.Errorf("The JSON is %s", output)
	}
	wantAnswered(t, load.Stop())
	for reason, want := range map[string]int{"Inheriting": 1, "Buffering": 1, "Bounded": 1, "Waiting": 2} {
		if events := s.Events(reason); len(events) != want {
			t.Errorf("The %s Events are %q, want %d", reason, events, want)
		}
	}

	// One who may view the namespace is told which Role is missing, and needs no other.
	s.Run("create", "rolebinding", "view", "--clusterrole=view", "--user="+s.Namespace)
	s.Eventually(patience, func() error { return explains(s, `Pods +\d(?s:.*)The Role headroom-explain`, "--as", s.Namespace) })
	grantExplain(s)
	s.Eventually(patience, func() error { return explains(s, `Buffer +\+3`, "--as", s.Namespace) })
	wantOnlyExplain(s)
}

// grantExplain binds the Role to a user who is named as the namespace is.
func grantExplain(s *kit.Space) {
	s.Kubectl("-n", kit.System, "create", "rolebinding", s.Namespace, "--role=headroom-explain", "--user="+s.Namespace)
	s.Cleanup(func() { s.Kubectl("-n", kit.System, "delete", "rolebinding", s.Namespace) })
}

// wantOnlyExplain fails if that user reaches anything of the autoscaler but its decisions.
func wantOnlyExplain(s *kit.Space) {
	s.Helper()
	config := rest.CopyConfig(s.Config)
	config.Impersonate.UserName = s.Namespace
	holder := kubernetes.NewForConfigOrDie(config).CoreV1()
	pods, services := holder.Pods(kit.System), holder.Services(kit.System)
	if _, err := pods.List(s.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		s.Fatalf("Listing Knative's pods gives %v", err)
	}
	const decisions = "/headroom/v1/decisions"
	for port, path := range map[string]string{"9090": "/metrics", "8008": "/debug/pprof/", "8010": decisions} {
		ways := map[string]rest.ResponseWrapper{"the Service autoscaler": services.ProxyGet("http", "autoscaler", port, path, nil)}
		for _, leader := range s.Leaders() {
			ways["the Pod "+leader] = pods.ProxyGet("http", leader, port, path, nil)
		}
		if path != decisions {
			ways["the Service headroom-explain"] = services.ProxyGet("http", "headroom-explain", port, path, nil)
			if _, err := services.ProxyGet("http", "headroom-explain", "8010", path, nil).DoRaw(s.Context()); !apierrors.IsNotFound(err) {
				s.Fatalf("%s on explain's port gives %v", path, err)
			}
		}
		for way, request := range ways {
			if _, err := request.DoRaw(s.Context()); !apierrors.IsForbidden(err) {
				s.Fatalf("Port %s of %s gives %v", port, way, err)
			}
		}
	}
	byName := map[string]string{"namespace": s.Namespace, "revisions": kit.Name + "-00002"}
	body := kit.Must(services.ProxyGet("http", "headroom-explain", "8010", decisions, byName).DoRaw(s.Context()))
	s.Check(kit.Equal("the answer to a name", string(body), `{"decisions":{}}`+"\n"))
}

// Every metric and label that the dashboard and the alerts name must be in a real scrape.
func TestMonitoringMatchesAScrape(t *testing.T) {
	s := together(t).AllowFibers()
	s.AwaitServing(s.Deploy(withoutGateway(kit.Settings{"scale-buffer": "30", "max-fibers": "10", "inherit-scale": "perhaps"})))
	s.Eventually(patience, func() error {
		return explains(s, `Bound +10  max-fibers\n +Fibers +10  10 ready\n +Homes +1  1 ready(?s:.*)InvalidSetting`)
	})
	for _, set := range []kit.Settings{{"scale-buffer": "auto"}, {"scaler-mode": "observe"}} {
		more := s.Space()
		more.AwaitServing(more.Deploy(kit.Sleeper(0, set.With(kit.Settings{"min-scale": "1", "max-scale": "1"}))))
		load := more.Load(kit.Name, 1, 100*time.Millisecond)
		more.Eventually(patience, func() error { return explains(more, `Waited`) })
		load.Stop()
	}
	scrape := s.Scrape()

	selector, label := regexp.MustCompile(`\b((?:headroom|kn)_\w+)(\{[^}]*\})?`), regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)\\?"`)
	expression, grouping := regexp.MustCompile(`(?m)\bexpr: >-(?:\n {6}.*)+|\bexpr"?: .*|"query": "label_values.*`), regexp.MustCompile(`(?:by|on) \(([^)]*)\)`)
	for _, file := range []string{"dashboard.json", "alerts.yaml"} {
		expressions := expression.FindAllString(string(kit.Must(os.ReadFile(filepath.Join(kit.Root(), "config", "monitoring", file)))), -1)
		if len(expressions) < 5 {
			t.Errorf("Found only %d expressions in %s", len(expressions), file)
		}
		for _, text := range expressions {
			var grouped []string
			for _, match := range grouping.FindAllStringSubmatch(text, -1) {
				grouped = append(grouped, regexp.MustCompile(`\w+`).FindAllString(match[1], -1)...)
			}
			for _, match := range selector.FindAllStringSubmatch(text, -1) {
				if name := match[1]; name == "kn_service_name" || name == "kn_revision_name" {
					continue
				}
				labels := slices.Clone(grouped)
				for _, matcher := range label.FindAllStringSubmatch(match[2], -1) {
					labels = append(labels, matcher[1])
				}
				if !slices.ContainsFunc(scrape[match[1]], func(sample kit.Sample) bool {
					return !slices.ContainsFunc(labels, func(name string) bool { return sample.Labels[name] == "" })
				}) {
					t.Errorf("%s needs %s with the labels %v, but the scrape has %v", file, match[1], labels, scrape[match[1]])
				}
			}
		}
	}
	if !slices.ContainsFunc(scrape["headroom_revision_withheld"], func(sample kit.Sample) bool {
		return sample.Labels["k8s_namespace_name"] == s.Namespace && sample.Labels["bound"] == "max-fibers" && sample.Value == 20
	}) {
		t.Errorf("Want 20 fibers withheld by max-fibers: %v", scrape["headroom_revision_withheld"])
	}
}
