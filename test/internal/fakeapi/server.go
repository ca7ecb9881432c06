// Package fakeapi is an API server in memory, for a simulated clock. It adds to the generated fake clients what
// controllers rely on: UIDs, generations, conflicts, the status subresource, defaults, finalizers and garbage collection.
package fakeapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
)

// Object is any API object. One that the Server has been given or has returned must not be changed.
type Object interface {
	runtime.Object
	metav1.Object
}

// Server holds the objects.
type Server struct {
	// webhook is the context in which Knative's objects get their defaults.
	webhook context.Context

	mu      sync.Mutex
	version int64
	tables  map[reflect.Type]*table
	uids    map[types.UID]bool
	// mayHaveOrphans is set when an owner has gone, or an object has come whose owner has.
	mayHaveOrphans bool
}

// table holds one kind.
type table struct {
	kind
	objects map[types.NamespacedName]Object
	// creations counts by name, so that a UID does not depend on what else has been created.
	creations map[types.NamespacedName]int
	log       []change
	// grown is closed when the log gets longer.
	grown chan struct{}
}

type change struct {
	watch.Event
	// previous is nil for an object that is new.
	previous Object
	version  int64
	at       time.Time
}

// New returns an empty Server. The context holds the configuration for Knative's defaults.
func New(webhook context.Context) *Server {
	s := &Server{webhook: webhook, tables: map[reflect.Type]*table{}, uids: map[types.UID]bool{}}
	for _, k := range kinds {
		s.tables[k.goType] = &table{
			kind: k, objects: map[types.NamespacedName]Object{}, creations: map[types.NamespacedName]int{}, grown: make(chan struct{}),
		}
	}
	return s
}

func keyOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

// Get returns an object, or nil.
func Get[T Object](s *Server, namespace, name string) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	object, _ := s.tables[reflect.TypeFor[T]()].objects[types.NamespacedName{Namespace: namespace, Name: name}].(T)
	return object
}

// List returns all objects of a kind, in order of name.
func List[T Object](s *Server) (objects []T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range s.tables[reflect.TypeFor[T]()].sorted(func(Object) bool { return true }) {
		objects = append(objects, object.(T))
	}
	return objects
}

// Version grows with every change.
func (s *Server) Version() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// Put stores an object with its status, whatever is there. It is for the models of Kubernetes' own controllers.
func (s *Server) Put(object Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables[reflect.TypeOf(object)]
	if old := t.objects[keyOf(object)]; old == nil {
		s.insert(t, object)
	} else {
		s.replace(t, old, object)
	}
}

// Remove deletes an object, or marks it as deleted if it has finalizers.
func (s *Server) Remove(object Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.delete(s.tables[reflect.TypeOf(object)], keyOf(object)) // It may have gone already.
}

// CollectGarbage deletes the objects whose owners are gone.
func (s *Server) CollectGarbage() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.mayHaveOrphans {
		return
	}
	s.mayHaveOrphans = false
	for _, k := range kinds {
		t := s.tables[k.goType]
		for _, object := range t.sorted(s.orphaned) {
			_ = s.delete(t, keyOf(object)) // It exists.
		}
	}
}

// Names lists the objects that pass a test, by kind, namespace and name.
func (s *Server) Names(keep func(Object) bool) (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range kinds {
		for _, object := range s.tables[k.goType].sorted(keep) {
			names = append(names, fmt.Sprint(k.Kind, " ", keyOf(object)))
		}
	}
	return names
}

func (t *table) sorted(keep func(Object) bool) (objects []Object) {
	for object := range maps.Values(t.objects) {
		if keep(object) {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

// The rest needs the lock.

func (s *Server) orphaned(object Object) bool {
	owners := object.GetOwnerReferences()
	return len(owners) > 0 && !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.UID == "" || s.uids[owner.UID] })
}

func (t *table) get(key types.NamespacedName) (Object, error) {
	if object := t.objects[key]; object != nil {
		return object, nil
	}
	return nil, apierrors.NewNotFound(t.groupResource(), key.Name)
}

func (s *Server) create(t *table, object Object) (Object, error) {
	if t.objects[keyOf(object)] != nil {
		return nil, apierrors.NewAlreadyExists(t.groupResource(), object.GetName())
	}
	if status := field(object, "Status"); status.IsValid() {
		status.SetZero()
	}
	if defaultable, ok := object.(apis.Defaultable); ok {
		defaultable.SetDefaults(apis.WithinCreate(s.webhook))
	}
	s.insert(t, object)
	return object, nil
}

func (s *Server) update(t *table, object Object, onlyStatus bool) (Object, error) {
	old, err := t.get(keyOf(object))
	if err != nil {
		return nil, err
	}
	if version := object.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
		return nil, apierrors.NewConflict(t.groupResource(), object.GetName(), errors.New("the object has been modified"))
	}
	if onlyStatus {
		status := field(object, "Status")
		object = shallowCopy(old)
		field(object, "Status").Set(status)
		roundConditionTimes(object)
		return s.replace(t, old, object), nil
	}
	if status := field(object, "Status"); status.IsValid() {
		status.Set(field(old, "Status"))
	}
	if defaultable, ok := object.(apis.Defaultable); ok {
		defaultable.SetDefaults(apis.WithinUpdate(s.webhook, old))
	}
	return s.replace(t, old, object), nil
}

func (s *Server) delete(t *table, key types.NamespacedName) error {
	old, err := t.get(key)
	if err != nil || old.GetDeletionTimestamp() != nil && len(old.GetFinalizers()) > 0 {
		return err
	}
	object := shallowCopy(old)
	if len(old.GetFinalizers()) == 0 {
		s.store(t, watch.Deleted, object)
		return nil
	}
	now := Now()
	object.SetDeletionTimestamp(&now)
	s.store(t, watch.Modified, object)
	return nil
}

// deletePod leaves one that runs to the kubelet, unless the grace period is 0. A second delete can only shorten that.
func (s *Server) deletePod(t *table, old *corev1.Pod, grace *int64) error {
	seconds := ptr.Deref(grace, ptr.Deref(old.Spec.TerminationGracePeriodSeconds, 0))
	if seconds == 0 || old.Status.Phase != corev1.PodRunning {
		return s.delete(t, keyOf(old))
	}
	if old.DeletionGracePeriodSeconds == nil || seconds < *old.DeletionGracePeriodSeconds {
		pod := *old
		pod.DeletionGracePeriodSeconds, pod.DeletionTimestamp = &seconds, ptr.To(metav1.NewTime(Now().Add(time.Duration(seconds)*time.Second)))
		pod.Generation++
		s.store(t, watch.Modified, &pod)
	}
	return nil
}

func (s *Server) insert(t *table, object Object) {
	key := keyOf(object)
	t.creations[key]++
	object.SetUID(types.UID(fmt.Sprintf("%016x", hash(t.GroupKind(), key, t.creations[key]))))
	object.SetCreationTimestamp(Now())
	object.SetGeneration(1)
	s.uids[object.GetUID()], s.mayHaveOrphans = true, s.mayHaveOrphans || s.orphaned(object)
	s.store(t, watch.Added, object)
}

// replace stores nothing if nothing has changed.
func (s *Server) replace(t *table, old, object Object) Object {
	object.SetUID(old.GetUID())
	object.SetCreationTimestamp(old.GetCreationTimestamp())
	object.SetResourceVersion(old.GetResourceVersion())
	object.SetGeneration(old.GetGeneration())
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	if spec := field(object, "Spec"); spec.IsValid() && !equality.Semantic.DeepEqual(spec.Addr().Interface(), field(old, "Spec").Addr().Interface()) {
		object.SetGeneration(old.GetGeneration() + 1)
	}
	switch {
	case len(old.GetFinalizers()) > 0 && len(object.GetFinalizers()) == 0 && old.GetDeletionTimestamp() != nil:
		s.store(t, watch.Deleted, object)
	case reflect.DeepEqual(old, object):
		return old
	default:
		s.store(t, watch.Modified, object)
	}
	return object
}

func (s *Server) store(t *table, event watch.EventType, object Object) {
	s.version++
	object.SetResourceVersion(strconv.FormatInt(s.version, 10))
	previous := t.objects[keyOf(object)]
	if t.objects[keyOf(object)] = object; event == watch.Deleted {
		delete(t.objects, keyOf(object))
		delete(s.uids, object.GetUID())
		s.mayHaveOrphans = true
	}
	t.log = append(t.log, change{watch.Event{Type: event, Object: object}, previous, s.version, time.Now()})
	close(t.grown)
	t.grown = make(chan struct{})
}

// Now is the present as the API stores it, in whole seconds.
func Now() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

func roundConditionTimes(object Object) {
	if shaped, ok := object.(duckv1.KRShaped); ok {
		for i := range shaped.GetStatus().Conditions {
			at := &shaped.GetStatus().Conditions[i].LastTransitionTime.Inner
			at.Time = at.Truncate(time.Second)
		}
	}
}

func field(object Object, name string) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

func shallowCopy(object Object) Object {
	copied := reflect.New(reflect.TypeOf(object).Elem())
	copied.Elem().Set(reflect.ValueOf(object).Elem())
	return copied.Interface().(Object)
}
