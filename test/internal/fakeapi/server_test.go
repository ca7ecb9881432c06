package fakeapi

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWritesAreAsStrictAsOnARealServer(t *testing.T) {
	ctx := New(t.Context()).Connect(t.Context(), Client{})
	deployments := kubeclient.Get(ctx).AppsV1().Deployments("shop")
	first := must(deployments.Create(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app"}}, metav1.CreateOptions{}))
	if same := must(deployments.Update(ctx, first, metav1.UpdateOptions{})); same.ResourceVersion != first.ResourceVersion || first.UID == "" {
		t.Errorf("a write of nothing new made %+v of %+v", same.ObjectMeta, first.ObjectMeta)
	}

	edited := first.DeepCopy()
	edited.Spec.Replicas, edited.Status.Replicas = ptr.To[int32](2), 2
	if got := must(deployments.UpdateStatus(ctx, edited, metav1.UpdateOptions{})); got.Spec.Replicas != nil || got.Status.Replicas != 2 || got.Generation != 1 {
		t.Errorf("a write of the status gave %+v", got)
	}
	if _, err := deployments.Update(ctx, edited, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("a stale write gave %v", err)
	}
	patch := []byte(`{"spec": {"replicas": 3}, "status": {"replicas": 3}}`)
	if got := must(deployments.Patch(ctx, "app", types.MergePatchType, patch, metav1.PatchOptions{})); *got.Spec.Replicas != 3 || got.Status.Replicas != 2 || got.Generation != 2 {
		t.Errorf("a patch gave %+v", got)
	}
}

func TestDependentsGoOnceTheirOwnerIsFinalized(t *testing.T) {
	s := New(t.Context())
	owner := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "owner", Finalizers: []string{"wait"}}}
	s.Put(owner)
	s.Put(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "owned", OwnerReferences: []metav1.OwnerReference{{UID: owner.UID}}}})
	left := func() []string { s.CollectGarbage(); return s.Names(func(Object) bool { return true }) }
	if s.Remove(owner); len(left()) != 2 {
		t.Fatalf("a finalizer kept only %v", left())
	}
	finalized := Get[*appsv1.Deployment](s, "", "owner").DeepCopy()
	finalized.Finalizers = nil
	if s.Put(finalized); len(left()) != 0 {
		t.Errorf("%v is left", left())
	}
}

func TestAWatchLagsAndMissesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(t.Context())
		ctx, stop := context.WithCancel(t.Context())
		ctx = s.Connect(ctx, Client{WatchLag: func(string) time.Duration { return time.Second }})
		pods := kubeclient.Get(ctx).CoreV1().Pods("")
		listed, start, pod := must(pods.List(ctx, metav1.ListOptions{})), time.Now(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod"}}
		s.Put(pod)
		s.Remove(pod)
		events := must(pods.Watch(ctx, metav1.ListOptions{ResourceVersion: listed.ResourceVersion})).ResultChan()
		if a, b := <-events, <-events; a.Type != watch.Added || b.Type != watch.Deleted || time.Since(start).Round(time.Millisecond) != time.Second {
			t.Errorf("got %v and %v after %v", a.Type, b.Type, time.Since(start))
		}
		stop()
		if _, err := pods.List(ctx, metav1.ListOptions{}); err == nil {
			t.Error("a process that has ended can still call")
		}
	})
}
