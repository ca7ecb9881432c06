package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/headroom/headroom/internal/knative/cluster/clustertest"
	"github.com/headroom/headroom/internal/knative/scaler"
	"github.com/headroom/headroom/internal/kube/kubetest"
	"github.com/headroom/headroom/internal/ledger"
)

func quotaOf(hard, used int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: shop, name: limit},
		status: {hard: {pods: "%d", requests.cpu: "%[1]d"}, used: {pods: "%d"}}}`, hard, used)
}

func TestRoomIsKeptUntilASuccessorHasAskedForItsMinScale(t *testing.T) {
	const minScale = `autoscaling.knative.dev/min-scale: "3"`
	for name, successor := range map[string][]string{
		"no successor": nil, "it has one pod": revision(2, "Unknown", 1, minScale), "it has all three": revision(2, "Unknown", 3, minScale),
	} {
		_, view := clustertest.New(t, kubetest.New(t, quotaOf(10, 0)), clustertest.Scalers{"app-1": nil, "app-2": nil}, slices.Concat(revision(1, "True", 3, minScale), successor)...)
		claim := ledger.Claim{Needed: 3, Spare: 20}
		if got := view.World(key("app-1")).Claim(claim, time.Now()).Pods(claim); got != 7 {
			t.Errorf("%s: %d pods of 10, want all but three", name, got)
		}
	}
}

// BenchmarkLedger is one tick of each Service in a namespace, each with a new Claim. Their buffers want twice the room that there is.
func BenchmarkLedger(b *testing.B) {
	for _, services := range []int{100, 1000} {
		b.Run(fmt.Sprint(services), func(b *testing.B) {
			var objects []string
			scalers := clustertest.Scalers{}
			for i := range services {
				name := fmt.Sprint("app-", i)
				for _, object := range revision(i, "True", 2, `autoscaling.knative.dev/scale-buffer: "4"`) {
					objects = append(objects, strings.Replace(object, "configuration: app", "configuration: "+name, 1))
				}
				for pod := range 2 {
					objects = append(objects, fmt.Sprintf(`{apiVersion: v1, kind: Pod, status: {phase: Running}, spec: {containers: [{resources: {requests: {cpu: 100m}}}]},
						metadata: {namespace: shop, name: %s-%d, labels: {serving.knative.dev/revision: %[1]s}}}`, name, pod))
				}
				scalers[name] = nil
			}
			_, view := clustertest.New(b, kubetest.New(b, quotaOf(5*services, 2*services)), scalers, objects...)
			var worlds []scaler.World
			for name := range scalers {
				worlds = append(worlds, view.World(key(name)))
			}
			now, claim := time.Now(), ledger.Claim{Needed: 2, Spare: 4}
			for b.Loop() {
				claim.Spare = 9 - claim.Spare
				for _, world := range worlds {
					now = now.Add(2 * time.Second / time.Duration(services))
					world.Claim(claim, now)
				}
			}
		})
	}
}
