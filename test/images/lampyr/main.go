// Command lampyr stands in for Lampyr. It is its serving controller, which runs
// Knative's Service, Configuration and Route reconcilers beside a Revision
// reconciler of its own. With ROUTER set, it is the metrics of its router.
package main

import (
	"os"

	filteredfactory "knative.dev/pkg/client/injection/kube/informers/factory/filtered"
	"knative.dev/pkg/injection/sharedmain"
	"knative.dev/pkg/signals"
	"knative.dev/serving/pkg/apis/serving"
	"knative.dev/serving/pkg/reconciler/configuration"
	"knative.dev/serving/pkg/reconciler/labeler"
	"knative.dev/serving/pkg/reconciler/route"
	"knative.dev/serving/pkg/reconciler/service"
)

func main() {
	if os.Getenv("ROUTER") != "" {
		runRouter()
		return
	}
	ctx := sharedmain.WithHADisabled(filteredfactory.WithSelectors(signals.NewContext(), serving.RevisionUID))
	sharedmain.MainWithContext(ctx, "controller",
		service.NewController, configuration.NewController, route.NewController, labeler.NewController, newRevisionController)
}
