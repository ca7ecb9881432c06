package fakeapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	discoveryfake "k8s.io/client-go/discovery/fake"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	cachingfake "knative.dev/caching/pkg/client/clientset/versioned/fake"
	cachingclient "knative.dev/caching/pkg/client/injection/client"
	netfake "knative.dev/networking/pkg/client/clientset/versioned/fake"
	netclient "knative.dev/networking/pkg/client/injection/client"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/injection/clients/dynamicclient"
	servingfake "knative.dev/serving/pkg/client/clientset/versioned/fake"
	servingclient "knative.dev/serving/pkg/client/injection/client"
)

// These are Headroom's own limits. Without any, a loop of writes would go round thousands of times a second.
const requestsPerSecond, burst = 200, 400

// Client describes a process that uses the API.
type Client struct {
	Name string
	// WatchLag, if it is set, tells how far the watches of a resource are behind.
	WatchLag func(resource string) time.Duration
	// OnWrite, if it is set, hears of every attempt to change an object.
	OnWrite func(types.NamespacedName)
	// Forbidden lists the resources to which it has no right.
	Forbidden []string
}

// Connect returns a context with the clients that Knative's injection would put there. They fail once it has ended.
func (s *Server) Connect(ctx context.Context, client Client) context.Context {
	lists := map[schema.GroupVersionResource]string{}
	for _, k := range kinds {
		lists[k.resource] = k.Kind + "List"
	}
	kube, serving, networking, caching := &kubefake.Clientset{}, &servingfake.Clientset{}, &netfake.Clientset{}, &cachingfake.Clientset{}
	dynamic := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists)
	for _, fake := range []*clienttesting.Fake{&kube.Fake, &serving.Fake, &networking.Fake, &caching.Fake, &dynamic.Fake} {
		c := &connection{Client: client, ctx: ctx, server: s, fake: fake, limit: rate.NewLimiter(requestsPerSecond, burst), dynamic: fake == &dynamic.Fake}
		fake.PrependReactor("*", "*", c.react)
		fake.PrependWatchReactor("*", c.watch)
	}
	for key, value := range map[any]any{
		kubeclient.Key{}: versioned{kube}, servingclient.Key{}: serving, netclient.Key{}: networking, cachingclient.Key{}: caching, dynamicclient.Key{}: dynamic,
	} {
		ctx = context.WithValue(ctx, key, value)
	}
	return ctx
}

// versioned tells the release of Kubernetes that the models follow.
type versioned struct{ *kubefake.Clientset }

func (versioned) Discovery() discovery.DiscoveryInterface {
	return &discoveryfake.FakeDiscovery{Fake: &clienttesting.Fake{}, FakedServerVersion: &version.Info{GitVersion: "v1.34.3"}}
}

// connection serves one generated fake client.
type connection struct {
	Client
	ctx     context.Context
	server  *Server
	fake    *clienttesting.Fake
	limit   *rate.Limiter
	dynamic bool
}

func hash(parts ...any) uint64 {
	h := fnv.New64a()
	fmt.Fprintln(h, parts...)
	return h.Sum64()
}

// Latency is a short time that is always the same for one purpose, and hardly ever for two. Goroutines that
// wait for it run one after the other, in an order that is the same in every run, where they would otherwise race.
func Latency(purpose ...any) time.Duration {
	const least, spread = 20 * time.Microsecond, 80 * time.Microsecond
	return least + time.Duration(hash(purpose...)%uint64(spread))
}

func (c *connection) table(action clienttesting.Action) (*table, error) {
	if resource := action.GetResource(); slices.Contains(c.Forbidden, resource.Resource) {
		return nil, apierrors.NewForbidden(resource.GroupResource(), "", errors.New("no role allows it"))
	}
	if i := slices.IndexFunc(kinds, func(k kind) bool { return k.resource == action.GetResource() }); i >= 0 {
		return c.server.tables[kinds[i].goType], c.ctx.Err()
	}
	return nil, apierrors.NewNotFound(action.GetResource().GroupResource(), "")
}

func (c *connection) react(action clienttesting.Action) (bool, runtime.Object, error) {
	key := types.NamespacedName{Namespace: action.GetNamespace()}
	switch a := action.(type) {
	case interface{ GetName() string }:
		key.Name = a.GetName()
	case interface{ GetObject() runtime.Object }:
		key.Name = a.GetObject().(Object).GetName()
	}
	// The fake is locked while it reacts. A simulated clock stands still while anyone waits for a lock.
	c.fake.Unlock()
	defer c.fake.Lock()
	c.fake.ClearActions()
	time.Sleep(c.limit.Reserve().Delay() + Latency(c.Name, action.GetVerb(), action.GetResource().Resource, key.Namespace, key.Name))

	t, err := c.table(action)
	if err != nil {
		return true, nil, err
	}
	if list, ok := action.(clienttesting.ListActionImpl); ok {
		result, err := c.list(t, list)
		return true, result, err
	}
	if action.GetVerb() != "get" && c.OnWrite != nil {
		c.OnWrite(key)
	}
	object, err := c.do(t, key, action)
	if object == nil || err != nil {
		return true, nil, err
	}
	result, err := c.export(t, object)
	return true, result, err
}

func (c *connection) do(t *table, key types.NamespacedName, action clienttesting.Action) (Object, error) {
	s, onlyStatus := c.server, action.GetSubresource() == "status"
	s.mu.Lock()
	defer s.mu.Unlock()
	switch a := action.(type) {
	case clienttesting.GetActionImpl:
		return t.get(key)
	case clienttesting.DeleteActionImpl:
		if pod, isPod := t.objects[key].(*corev1.Pod); isPod {
			return nil, s.deletePod(t, pod, a.DeleteOptions.GracePeriodSeconds)
		}
		return nil, s.delete(t, key)
	case clienttesting.CreateActionImpl:
		object, err := t.typed(a.Object)
		if err != nil {
			return nil, err
		}
		return s.create(t, object)
	case clienttesting.UpdateActionImpl:
		object, err := t.typed(a.Object)
		if err != nil {
			return nil, err
		}
		return s.update(t, object, onlyStatus)
	case clienttesting.PatchActionImpl:
		object, err := t.patched(key, a)
		if err != nil {
			return nil, err
		}
		return s.update(t, object, onlyStatus)
	}
	return nil, apierrors.NewMethodNotSupported(t.groupResource(), action.GetVerb())
}

func (t *table) patched(key types.NamespacedName, patch clienttesting.PatchActionImpl) (Object, error) {
	old, err := t.get(key)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(old)
	if err != nil {
		return nil, err
	}
	switch patch.PatchType {
	case types.MergePatchType:
		text, err = jsonpatch.MergePatch(text, patch.Patch)
	case types.JSONPatchType:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(patch.Patch); err == nil {
			text, err = operations.Apply(text)
		}
	default:
		err = fmt.Errorf("the patch type %s is not modelled", patch.PatchType)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	object := t.newObject()
	return object, json.Unmarshal(text, object)
}

func (c *connection) list(t *table, action clienttesting.ListActionImpl) (runtime.Object, error) {
	c.server.mu.Lock()
	objects, version := t.sorted(selects(action.Namespace, action.ListRestrictions.Labels, action.ListRestrictions.Fields)), c.server.version
	c.server.mu.Unlock()
	if limit := int(action.ListOptions.Limit); limit > 0 && action.ListOptions.ResourceVersion == "" {
		objects = objects[:min(len(objects), limit)]
	}
	list, items := t.newList(), make([]runtime.Object, len(objects))
	if c.dynamic {
		list = &unstructured.UnstructuredList{Object: map[string]any{}}
	}
	for i, object := range objects {
		var err error
		if items[i], err = c.export(t, object); err != nil {
			return nil, err
		}
	}
	list.(interface{ SetResourceVersion(string) }).SetResourceVersion(strconv.FormatInt(version, 10))
	return list, meta.SetList(list, items)
}

func selects(namespace string, byLabel labels.Selector, byField fields.Selector) func(Object) bool {
	return func(object Object) bool {
		return (namespace == "" || object.GetNamespace() == namespace) && (byLabel == nil || byLabel.Matches(labels.Set(object.GetLabels()))) &&
			(byField == nil || byField.Empty() || byField.Matches(fieldsOf(object)))
	}
}

func fieldsOf(object Object) fields.Set {
	set := fields.Set{"metadata.name": object.GetName()}
	switch o := object.(type) {
	case *corev1.Pod:
		set["spec.nodeName"], set["status.phase"] = o.Spec.NodeName, string(o.Status.Phase)
	case *corev1.Event:
		set["reason"] = o.Reason
	}
	return set
}

// export returns a copy that the client may change.
func (c *connection) export(t *table, object Object) (runtime.Object, error) {
	if c.dynamic {
		return t.toUnstructured(object)
	}
	return object.DeepCopyObject(), nil
}
