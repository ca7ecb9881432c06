// Package grants keeps a FiberPool's CapacityGrants in line with its spec.
package grants

import (
	"context"

	"k8s.io/client-go/dynamic"

	"github.com/headroom/headroom/internal/fiber/grants"
)

// Run is the grant sidecar, until the context ends. It reads its configuration from the namespace, which is Knative's.
func Run(ctx context.Context, client dynamic.Interface, namespace string) error {
	return grants.Run(ctx, client, namespace)
}
