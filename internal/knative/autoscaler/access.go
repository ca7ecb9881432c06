package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/internal/kube"
)

const (
	// Addresses pass from pod to pod, but hardly ever between a pod and the control plane.
	verdictLife, mostVerdicts = 10 * time.Minute, 256
	lookupTimeout             = 5 * time.Second
	// statusLag is how long a pod may run before its status has its address.
	statusLag = 5 * time.Second
)

var errByName = errors.New("this autoscaler answers only those who give a Revision's UID: use a newer headroom command")

// doorkeeper judges those who ask by name, as the first release's headroom explain does. A name is no
// secret, so they must come through the API server, which has checked their right to reach this Pod.
type doorkeeper struct {
	pods corev1client.PodsGetter
	// config returns a value of config-autoscaler.
	config func(key string) string
	// verdicts maps an address to whether it is a tenant's pod. lookups keeps callers from loading the API server.
	verdicts *utilcache.LRUExpireCache
	lookups  *rate.Limiter
	// patience is the wait before an address that is no pod's is looked up again.
	patience time.Duration
}

func newDoorkeeper(pods corev1client.PodsGetter, config func(string) string) doorkeeper {
	return doorkeeper{pods, config, utilcache.NewLRUExpireCache(mostVerdicts), rate.NewLimiter(1, 5), statusLag}
}

// admit takes every address for the API server's that is no pod's. Its tunnels end in kube-system.
func (d doorkeeper) admit(ctx context.Context, remote string) error {
	peer, err := netip.ParseAddrPort(remote)
	if open, _ := explanation.AnswersByName(d.config(explanation.ByNameKey)); err != nil || !open {
		return errByName
	}
	// A mesh's sidecar hides the caller, and a pod can be looked up only by its address in the cluster's first family.
	address := peer.Addr().Unmap()
	if own, err := netip.ParseAddr(os.Getenv("POD_IP")); address.IsLoopback() || err == nil && own.Is4() != address.Is4() {
		return errByName
	}
	verdict, known := d.verdicts.Get(address)
	tenant, _ := verdict.(bool)
	if !known {
		if tenant, err = d.isTenant(ctx, address); err == nil && !tenant {
			time.Sleep(d.patience)
			tenant, err = d.isTenant(ctx, address)
		}
		if err != nil {
			return fmt.Errorf("finding out who calls: %w", err)
		}
		d.verdicts.Add(address, tenant, verdictLife)
	}
	if tenant {
		return errByName
	}
	return nil
}

func (d doorkeeper) isTenant(ctx context.Context, address netip.Addr) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	if err := d.lookups.Wait(ctx); err != nil {
		return false, errors.New("too many ask at once")
	}
	pods, err := d.pods.Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.podIP=" + address.String(), ResourceVersion: "0"})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Status.PodIP == address.String() && !pod.Spec.HostNetwork && !kube.Finished(&pod) && pod.Namespace != metav1.NamespaceSystem
	}), nil
}
