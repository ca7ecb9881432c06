package kube

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
)

// Event is something to tell a user about an object.
type Event struct {
	About   corev1.ObjectReference
	Warning bool
	Reason  string
	Message string
	// Subject tells events with one Reason apart.
	Subject string
}

// AboutConfigMap returns the reference for an Event on a ConfigMap.
func AboutConfigMap(cm *corev1.ConfigMap) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: cm.Namespace, Name: cm.Name, UID: cm.UID}
}

// Name is the same for every report of the same thing.
func (e Event) Name() string {
	sum := sha256.Sum256(fmt.Append(nil, e.About.UID, "\x00", e.Reason, "\x00", e.Subject))
	return fmt.Sprintf("%s.%x", e.About.Name, sum[:8])
}

// Emit creates the Event unless it exists. So neither a restart nor a second replica repeats it.
func (e Event) Emit(ctx context.Context, client dynamic.Interface, now time.Time) error {
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: e.About.Namespace, Name: e.Name()},
		InvolvedObject: e.About, Type: corev1.EventTypeNormal, Reason: e.Reason, Message: e.Message,
		Source:         corev1.EventSource{Component: "headroom"},
		FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
	}
	if e.Warning {
		event.Type = corev1.EventTypeWarning
	}
	if _, err := Events.In(client, e.About.Namespace).Create(ctx, event); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
