package autoscaler

import (
	"context"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/logging"

	"github.com/headroom/headroom/internal/kube"
)

// knativeMinor is the Knative Serving release whose module go.mod pins. A test keeps the two in step.
const knativeMinor = "1.21"

// versionLabel is on every object of a Knative release.
const versionLabel = "app.kubernetes.io/version"

var minorOf = regexp.MustCompile(`^v?(\d+\.\d+)`)

// warnOfOtherKnative looks at one of Knative's ConfigMaps, at start-up and when an upgrade changes it.
// A build from source says "devel", from which nothing can be told.
func warnOfOtherKnative(ctx context.Context, events *kube.Recorder, cm *corev1.ConfigMap) {
	match := minorOf.FindStringSubmatch(cm.Labels[versionLabel])
	if match == nil || match[1] == knativeMinor {
		return
	}
	event := kube.Event{
		About: kube.AboutConfigMap(cm), Warning: true, Reason: "UntriedKnativeVersion", Subject: match[1],
		Message: "This cluster runs Knative Serving " + match[1] + ", but this Headroom is built on " + knativeMinor + " and scales as that does",
	}
	logging.FromContext(ctx).Warn(event.Message)
	events.Emit(event)
}
