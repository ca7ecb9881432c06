package cluster

import (
	"context"
	"time"

	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
)

// HistoryLife is historyLife, for the external tests.
const HistoryLife time.Duration = historyLife

// RouteChanged is routeChanged, for the external tests.
func (v *View) RouteChanged(previous, route *servingv1.Route) { v.routeChanged(previous, route) }

// AnswerNodes is one period of KeepNodeBook, for the external tests.
func (v *View) AnswerNodes(ctx context.Context, now time.Time) { v.answerNodes(ctx, now) }

// KnowsOutsiders reports whether the caches are filled that Start does not wait for.
func (v *View) KnowsOutsiders() bool {
	return v.nodes.outsiders.Answered() && v.nodes.homes.Answered() && v.refusals.Answered()
}
