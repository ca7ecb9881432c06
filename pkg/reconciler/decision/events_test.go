package decision

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/test/clustertest"
	"github.com/headroom/headroom/test/kubetest"
)

func TestWarnsOfWhatALockOverrules(t *testing.T) {
	client := kubetest.New(t, `{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {headroom.dev/locked: scale-buffer-max}}}`)
	_, view := clustertest.New(t, client, nil, clustertest.Revision(1, "True", 1, `autoscaling.knative.dev/scale-buffer-max: "50"`)...)
	const message = `Ignoring autoscaling.knative.dev/scale-buffer-max: "50": the Namespace has locked scale-buffer-max`
	got := Notices(view, view.Autoscaler(types.NamespacedName{Namespace: "shop", Name: "app-1"}), &decide.Report{})
	if diff := cmp.Diff([]decide.Notice{{Warning: true, Reason: "SettingLocked", Message: message, Subject: message}}, got); diff != "" {
		t.Error(diff)
	}
}
