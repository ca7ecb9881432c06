package doctor

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/internal/kube"
)

var (
	roles        = kube.Kind[rbacv1.Role]{Resource: rbacv1.SchemeGroupVersion.WithResource("roles"), Name: "Role"}
	coreServices = kube.Kind[corev1.Service]{Resource: corev1.SchemeGroupVersion.WithResource("services"), Name: "Service"}

	explainRules = []rbacv1.PolicyRule{{
		APIGroups: []string{""}, Resources: []string{"services/proxy"}, Verbs: []string{"get"},
		ResourceNames: []string{utilnet.JoinSchemeNamePort(explanation.Scheme, explanation.Service, explanation.Port)},
	}}
)

// explain checks the way by which those who are no administrators ask the autoscaler.
func (e *exam) explain(ctx context.Context) error {
	const name, effect = explanation.Service, ", so only administrators can use headroom explain"
	var granted []rbacv1.PolicyRule
	if role, err := roles.In(e.Client, e.SystemNamespace).Get(ctx, name); err == nil {
		granted = role.Rules
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	narrow, _ := validation.Covers(explainRules, granted)
	enough, _ := validation.Covers(granted, explainRules)
	_, err := coreServices.In(e.Client, e.SystemNamespace).Get(ctx, name)
	switch {
	case !narrow:
		e.find(Problem, "The Role "+name+" allows more than headroom explain needs, so its holders may reach every namespace's metrics", applyManifests)
	case apierrors.IsNotFound(err):
		e.find(Advice, "There is no Service "+name+effect, applyManifests)
	case err != nil:
		return err
	case !enough:
		e.find(Advice, "No Role "+name+" allows asking its Service"+effect, applyManifests)
	default:
		e.find(OK, "The Role "+name+" reaches its Service, and nothing else", "")
	}
	return nil
}
