package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/internal/kube"
)

// A query's URL stays within the 8 kB that proxies take.
const uidsPerQuery, queriesAtOnce = 150, 8

// decisions asks every replica, since each knows only the Revisions of its buckets.
func (g Gatherer) decisions(ctx context.Context, revisions []*servingv1.Revision) (map[types.UID]*explanation.Decision, error) {
	if len(revisions) == 0 {
		return nil, nil
	}
	pods, err := kube.Pods.In(g.Client, g.SystemNamespace).List(ctx, "app=autoscaler")
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return kube.Ready(pod) == nil })
	if err == nil && len(pods) == 0 {
		err = fmt.Errorf("no autoscaler is ready in the namespace %s; --system-namespace names another", g.SystemNamespace)
	}
	var mu sync.Mutex
	var queries errgroup.Group
	queries.SetLimit(queriesAtOnce)
	decisions, failures := map[types.UID]*explanation.Decision{}, make([]error, len(pods))
	for i, pod := range pods {
		for some := range slices.Chunk(revisions, uidsPerQuery) {
			queries.Go(func() error {
				answer, err := g.ask(ctx, pod.Name, query(some))
				mu.Lock()
				defer mu.Unlock()
				failures[i] = cmp.Or(failures[i], err)
				for _, revision := range some {
					if d := answer[string(revision.UID)]; d != nil {
						d.Autoscaler, decisions[revision.UID] = pod.Name, d
					}
				}
				return nil
			})
		}
	}
	_ = queries.Wait()
	if err = errors.Join(append(failures, err)...); apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w\nThe Role headroom-explain in %s has the rights to ask the autoscaler", err, g.SystemNamespace)
	}
	return decisions, err
}

func query(revisions []*servingv1.Revision) map[string]string {
	var uids []string
	for _, revision := range revisions {
		uids = append(uids, string(revision.UID))
	}
	return map[string]string{"uids": strings.Join(uids, ",")}
}

func (g Gatherer) ask(ctx context.Context, pod string, query map[string]string) (answer map[string]*explanation.Decision, err error) {
	body, err := g.Proxy.Pods(g.SystemNamespace).ProxyGet("http", pod, explanation.Port, explanation.Path, query).DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the autoscaler %s is not Headroom, or has just ended", pod)
	} else if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	// The client leaves the API server's own words, such as a failure to connect, in the body.
	if status := (metav1.Status{}); err != nil && json.Unmarshal(body, &status) == nil && status.Message != "" {
		err = &apierrors.StatusError{ErrStatus: status}
	}
	if err != nil {
		return nil, fmt.Errorf("asking %s on port %s: %w", pod, explanation.Port, err)
	}
	return answer, nil
}
