//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/headroom/headroom/test/internal/kit"
)

// activatorsInPath returns the activators' Pods that the ingress sends a Revision's requests to.
func activatorsInPath(s *kit.Space, revision string) (pods []string) {
	s.Helper()
	addresses := s.Run("get", "endpointslices", "-l", "kubernetes.io/service-name="+revision, "-o", "jsonpath={..addresses[0]}")
	for address := range strings.FieldsSeq(addresses) {
		pods = append(pods, strings.Fields(s.Kubectl("-n", kit.System, "get", "pods", "-l", "app=activator", "--field-selector=status.podIP="+address, "-o", "name"))...)
	}
	return pods
}

// asksForActivators returns a check of a ServerlessService's count, and that the path has as many of them as there are.
func asksForActivators(s *kit.Space, revision string, count int) func() error {
	return func() error {
		return errors.Join(
			kit.Equal("numActivators", s.Run("get", "serverlessservice", revision, "-o", "jsonpath={.spec.numActivators}"), strconv.Itoa(count)),
			kit.Equal("the number of activators in the path", len(activatorsInPath(s, revision)), min(count, int(s.Activators()))),
		)
	}
}

func TestOneQueue(t *testing.T) {
	long(t)
	for _, activators := range []int{2, 4} {
		t.Run(fmt.Sprint(activators, " activators"), func(t *testing.T) {
			s := alone(t)
			s.ScaleActivators(activators)
			jobs := s.ReferenceJobs(kit.Settings{"scale-buffer": "4"})
			waited := jobs.Results.Waited(time.Second)
			t.Logf("%d of %d waited over 1 s, on %.1f pods", len(waited), len(jobs.Results), jobs.MeanPods)
			if wantAnswered(t, jobs.Results); 100*len(waited) > 2*len(jobs.Results) {
				t.Errorf("Want at most 2 of 100 to wait: %+v", []kit.Result(waited))
			}
			s.Check(asksForActivators(s, jobs.Revision, 1)())

			// The jobs are in flight as the activator goes, and the short requests would find any gap in the path.
			running, short := s.Replay(kit.Name, kit.LongJobs(12)), s.Load(kit.Name, 5, 10*time.Millisecond)
			time.Sleep(15 * time.Second)
			deleted := activatorsInPath(s, jobs.Revision)[0]
			s.Kubectl("-n", kit.System, "delete", deleted, "--wait=false")
			wantAnswered(t, running.Wait())
			s.Eventually(patience, asksForActivators(s, jobs.Revision, 1))
			if activatorsInPath(s, jobs.Revision)[0] == deleted {
				t.Errorf("%s is still in the path", deleted)
			}

			// Knative wants an activator for each 100 of the pods' slots and the default target-burst-capacity of 211.
			s.Set(jobs.Revision, kit.Settings{"one-queue": "false"})
			s.Eventually(patience, asksForActivators(s, jobs.Revision, 3))
			wantAnswered(t, short.Stop())
		})
	}
}
