// Package scaledown makes a Revision with a buffer give up its idle pods first.
package scaledown

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"

	"github.com/headroom/headroom/internal/knative/scaledown"
	"github.com/headroom/headroom/internal/ledger/nodes"
)

type (
	// Deciders holds a lower answer back until the pods that should go are marked.
	Deciders = scaledown.Deciders
	// Revisions is what this package needs to know of the cluster.
	Revisions = scaledown.Revisions
)

// NewDeciders wraps the Deciders of Knative's reconciler. Its work ends with the context.
func NewDeciders(ctx context.Context, inner kparesources.Deciders, client dynamic.Interface, revisions Revisions) *Deciders {
	anywhere := func(types.NamespacedName) nodes.Vacancy { return nodes.Vacancy{} }
	return scaledown.NewDeciders(ctx, inner, client, revisions, anywhere, func(types.NamespacedName) bool { return false })
}
