// Package scaler joins Headroom's policies to Knative's autoscaler. A Scaler
// decides for one Revision, around an unchanged KPA, and writes nothing: its
// caller gives it a World and acts on its Report.
package scaler

import (
	"context"
	"time"

	"go.uber.org/zap"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/autoscaler/scaling"

	"github.com/headroom/headroom/internal/knative/scaler"
)

type (
	// Scaler is Headroom's scaling.UniScaler.
	Scaler = scaler.Scaler
	// Deciders is Knative's MultiScaler and collector, running a Scaler for each Revision that is not parked.
	Deciders = scaler.Deciders
	// Options are the parts of a Scaler.
	Options = scaler.Options
	// World is what a Scaler can know beyond metrics.
	World = scaler.World
	// Revision is the state of the Revision that is being scaled.
	Revision = scaler.Revision
	// Pods sums up a Revision's pods.
	Pods = scaler.Pods
	// State is what must outlive an autoscaler.
	State = scaler.State
	// Report is a decision with its reasons.
	Report = scaler.Report
	// Sum is the arithmetic behind a number of pods or fibers.
	Sum = scaler.Sum
	// Fibers is the decision for a FiberPool.
	Fibers = scaler.Fibers
	// Notice is the content of an Event.
	Notice = scaler.Notice
)

// New returns a Scaler that has made its first decision.
func New(o Options, now time.Time) *Scaler { return scaler.New(o, now) }

// NewDeciders returns Deciders that run until the context ends. For each new
// Revision, options supplies all of its Scaler's Options but Key, Spec and Metrics.
func NewDeciders(ctx context.Context, logger *zap.SugaredLogger, scrapers asmetrics.StatsScraperFactory, options func(*scaling.Decider) (Options, error)) *Deciders {
	return scaler.NewDeciders(ctx, logger, scrapers, options)
}
