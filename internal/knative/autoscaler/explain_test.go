package autoscaler

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
	"github.com/headroom/headroom/test/clustertest"
	"github.com/headroom/headroom/test/kubetest"
)

// twoScalers has app-1 parked, and app-2 at work.
type twoScalers struct{ clustertest.Scalers }

func (twoScalers) Keys() []types.NamespacedName {
	return []types.NamespacedName{clustertest.Key("app-1"), clustertest.Key("app-2")}
}
func (twoScalers) Parked(key types.NamespacedName) bool { return key.Name == "app-1" }

func newExplainer(t *testing.T) explainer {
	scalers := clustertest.Scalers{"app-1": {}, "app-2": {
		Pods:    decide.Sum{NoData: true, Demand: 1, Floor: 6, Buffer: 2, Total: 5, Bound: "room", BoundReason: "a quota"},
		State:   decide.State{Plan: inherit.Plan{Phase: inherit.Growing, RouteLoads: map[string]inherit.RouteLoad{"app": {From: []string{"app-1"}}}}},
		Waits:   signals.Waits{Requests: 200, Waited: 1.5, Percent: 0.5},
		IfStock: &decide.Report{Pods: decide.Sum{Total: 3}, Waits: signals.Waits{Requests: 200, Waited: 40, Seconds: 90}},
		Waiting: "5 pods", Notices: []decide.Notice{{Reason: "Inheriting"}},
	}}
	_, view := clustertest.New(t, kubetest.New(t), scalers, slices.Concat(clustertest.Revision(3, "True", 1, ""),
		clustertest.Revision(1, "True", 0, "autoscaling.knative.dev/scale-buffer: ten"), clustertest.Revision(2, "Unknown", 1, ""))...)
	return explainer{view, twoScalers{scalers}}
}

func TestServesDecisionsByUIDAndNothingElse(t *testing.T) {
	handler := explainHandler("one", newExplainer(t).decisionOf, nil)
	for url, pattern := range map[string]string{
		explanation.Path + "?uids=app-2,app-3":               `^{"decisions":{"app-2":{"autoscaler":"one","pods":{[^}]*"boundReason":"a quota"},"move":{"phase":"Growing",[^}]*"from":\["app-1"\]},"waitingFor":"5 pods","waits":{"requests":200,"waited":1.5,"percent":0.5},"mode":"active","ifStock":{"pods":{[^}]*"total":3},"waits":{"requests":200,"waited":40,"seconds":90,"percent":0}}}}}\n$`,
		explanation.Path + "?uids=app-1":                     `"parked":true,"warnings":\[{"reason":"InvalidSetting"`,
		explanation.Path + "?namespace=shop&revisions=app-1": `^{"decisions":{}}\n$`,
		explanation.Path + "?uids=app-1,unknown,":            `^{"decisions":{"app-1":{.*}}}\n$`,
		"/debug/pprof/heap":                                  `^404 `,
		"/metrics":                                           `^404 `,
		explanation.Path + "?uids=" + strings.Repeat("app-1,", explanation.MostUIDs):   `"app-1":`,
		explanation.Path + "?uids=" + strings.Repeat("app-1,", explanation.MostUIDs+1): `^a query may have at most`,
	} {
		response := httptest.NewRecorder()
		if handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, url, nil)); !regexp.MustCompile(pattern).Match(response.Body.Bytes()) {
			t.Errorf("%s gives %s", url, response.Body)
		}
	}
}

func TestAPortThatIsTakenIsOnlyLogged(t *testing.T) {
	taken := httptest.NewServer(nil)
	defer taken.Close()
	var log strings.Builder
	logger := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.AddSync(&log), zap.ErrorLevel))
	serveExplain(logging.WithLogger(t.Context(), logger.Sugar()), taken.Listener.Addr().String(), http.NotFoundHandler())
	if !strings.Contains(log.String(), "cannot answer headroom explain") {
		t.Errorf("The log has %q", log.String())
	}
}

func TestMetrics(t *testing.T) {
	var got []string
	newExplainer(t).observe(func(name string, value float64, attributes ...attribute.KeyValue) {
		if gauges[name]+fractionalGauges[name]+counters[name] == "" {
			t.Errorf("%s is no metric", name)
		}
		var labels []string
		for _, a := range attributes {
			labels = append(labels, a.Value.AsString())
		}
		got = append(got, fmt.Sprint(name, " ", strings.TrimPrefix(strings.Join(labels, ","), "shop,,app,"), " ", value))
	})
	if diff := cmp.Diff([]string{
		"revision.warnings app-1,InvalidSetting 1", "revision.held app-2 1",
		"revision.pods.demand app-2 1", "revision.pods.floor app-2 6", "revision.pods.buffer app-2 2", "revision.pods.wanted app-2 5",
		"revision.withheld app-2,pods,room 3", "revision.requests app-2 200", "revision.requests.waited app-2 1.5", "revision.wait_seconds app-2 0", "revision.mode app-2,active 1",
		"revision.if_stock.requests.waited app-2 40", "revision.if_stock.wait_seconds app-2 90", "revision.if_stock.pods.wanted app-2 3",
		"revision.blind app-2 1", "revisions active 1", "revisions parked 1",
	}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
