package cluster_test

import (
	"fmt"
	"testing"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/test/clustertest"
	"github.com/headroom/headroom/test/kubetest"
)

func TestTheCacheKeepsAMisspeltMode(t *testing.T) {
	crowd := ""
	for i := range 100 {
		crowd += fmt.Sprintf("headroom.dev/a%d: b, ", i)
	}
	for _, annotations := range []string{"scaler-mode: stock", "autoscaler.knative.dev/scaler-mode: stock", crowd + "headroom.dev/scaler_mode: stock"} {
		client := kubetest.New(t, `{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {`+annotations+`}}}`)
		_, view := clustertest.New(t, client, nil, revision(1, "True", 1, "")...)
		if s, _ := view.Settings(view.Autoscaler(key("app-1"))); s.Mode != settings.Observe {
			t.Errorf("%.60s: the mode is %v", annotations, s.Mode)
		}
	}
}

func TestNoCrowdOfAnnotationsHidesALock(t *testing.T) {
	crowd := ""
	for i := range 100 {
		crowd += fmt.Sprintf("headroom.dev/a%d: b, ", i)
	}
	client := kubetest.New(t, `{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {`+crowd+`headroom.dev/locked: scaler-mode}}}`)
	_, view := clustertest.New(t, client, nil, revision(1, "True", 1, "autoscaling.knative.dev/scaler-mode: stock")...)
	if s, problems := view.Settings(view.Autoscaler(key("app-1"))); s.Mode != settings.Active || len(problems[settings.OnRevision]) != 1 {
		t.Errorf("The mode is %v, with the problems %v", s.Mode, problems[settings.OnRevision])
	}
}
