// Package lampyr autoscales Lampyr's Revisions. Demand comes from its router's
// metrics, and the lever is max-scale on the Revision's own metadata.
package lampyr

import (
	"context"

	"k8s.io/client-go/dynamic"

	"github.com/headroom/headroom/internal/lampyr/reconciler"
)

// Options are the flags of lampyr-autoscaler.
type Options = reconciler.Options

// Run autoscales until the context ends.
func Run(ctx context.Context, client dynamic.Interface, o Options) error {
	return reconciler.Run(ctx, client, o)
}
