// Package release tells which release of Knative Serving a cluster runs, and what follows from that.
package release

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	asconfig "knative.dev/serving/pkg/autoscaler/config"
)

const (
	// Label is on every object of a Knative release. A build from source has "devel" there.
	Label = "app.kubernetes.io/version"
	// OverrideVariable names the release in the autoscaler's environment, where the labels are wrong.
	OverrideVariable = "HEADROOM_KNATIVE_VERSION"
	// MetricsTLSVariable makes stock's autoscaler serve its metrics over TLS, since 1.22. The libraries built in here cannot.
	MetricsTLSVariable = "METRICS_PROMETHEUS_TLS_CERT"
)

// Release is a minor release. Its zero value is an unknown one.
type Release struct{ Major, Minor int }

var (
	// Oldest is the release whose module go.mod pins, so that the autoscaler needs no right that a supported one lacks.
	Oldest = Release{1, 21}
	// Newest is the last that has been tested.
	Newest = Release{1, 23}
	// FirstToSplitSafely is unknown, since the source of each release from 1.21 to 1.24 has the fault.
	FirstToSplitSafely Release

	firstWithSlices, firstWithMetricsTLS = Release{1, 22}, Release{1, 22}
	pattern                              = regexp.MustCompile(`^v?(\d{1,4})\.(\d{1,4})(\D|$)`)
)

// Parse reads a version such as 1.22.1 or v1.22. Any other text is an unknown release.
func Parse(version string) (r Release) {
	if match := pattern.FindStringSubmatch(version); match != nil {
		r.Major, _ = strconv.Atoi(match[1])
		r.Minor, _ = strconv.Atoi(match[2])
	}
	return r
}

// ParseOverride reads the value of the OverrideVariable. An empty one is an unknown release.
func ParseOverride(value string) (Release, error) {
	r := Parse(value)
	if value != "" && !r.Known() {
		return r, fmt.Errorf("%s is %q: it must be a version such as %v", OverrideVariable, value, Newest)
	}
	return r, nil
}

// Of returns the release that an object is labelled with.
func Of(object metav1.Object) Release { return Parse(object.GetLabels()[Label]) }

// Find returns the newer of the controller's release and config-autoscaler's, since a ConfigMap that users keep in
// git often has the label of the release that it was copied from. If either exists but cannot be read, it is unknown.
func Find(ctx context.Context, client kubernetes.Interface, namespace string) (found Release, err error) {
	if controller, err := client.AppsV1().Deployments(namespace).Get(ctx, "controller", metav1.GetOptions{}); err == nil {
		found = Of(controller)
	} else if !apierrors.IsNotFound(err) {
		return Release{}, err
	}
	if config, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, asconfig.ConfigName, metav1.GetOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return Release{}, err
	} else if err == nil && found.before(Of(config)) {
		found = Of(config)
	}
	return found, nil
}

func (r Release) String() string { return fmt.Sprintf("%d.%d", r.Major, r.Minor) }

func (r Release) before(other Release) bool {
	return cmp.Or(r.Major-other.Major, r.Minor-other.Minor) < 0
}

// Known reports whether the release could be told.
func (r Release) Known() bool { return r != Release{} }

// TooOld reports whether Headroom refuses to run on it.
func (r Release) TooOld() bool { return r.Known() && r.before(Oldest) }

// Untried reports whether it is newer than any that has been tested.
func (r Release) Untried() bool { return Newest.before(r) }

// UsesSlices reports whether its autoscaler gives a bucket's address in an EndpointSlice, not in Endpoints.
func (r Release) UsesSlices() bool { return !r.before(firstWithSlices) }

// MayHaveMetricsTLS reports whether its autoscaler may heed the MetricsTLSVariable.
func (r Release) MayHaveMetricsTLS() bool { return !r.Known() || !r.before(firstWithMetricsTLS) }

// SplitsSafelyInRollouts reports whether its controller is known to survive any change of a split in a gradual rollout. The others panic if
// a latestRevision target loses at least its oldest Revision's percentage, and keeps 2 or more: stepConfig in
// pkg/reconciler/route/traffic/rollout.go counts the Revisions before adjustPercentage drops some.
func (r Release) SplitsSafelyInRollouts() bool {
	return FirstToSplitSafely.Known() && !r.before(FirstToSplitSafely)
}

// Supported names the range, for a message.
func Supported() string { return fmt.Sprintf("%v to %v", Oldest, Newest) }
