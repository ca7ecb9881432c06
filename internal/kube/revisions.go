package kube

import (
	"strconv"

	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
)

// Generation orders the Revisions of one Configuration.
func Generation(revision *servingv1.Revision) int {
	n, _ := strconv.Atoi(revision.Labels[serving.ConfigurationGenerationLabelKey]) // Knative sets it.
	return n
}
