// Package doctor checks an install of Headroom, and names the fix for what is wrong. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/internal/cli/explain"
	"github.com/headroom/headroom/internal/knative/release"
	"github.com/headroom/headroom/internal/kube"
)

// Verdict is the outcome of a check.
type Verdict string

// Advice is for what works, but could work better. Unchecked is for what could not be read.
const (
	OK        Verdict = "ok"
	Advice    Verdict = "advice"
	Problem   Verdict = "problem"
	Unchecked Verdict = "unchecked"
)

// Finding is one result of a check. Its JSON is a format to keep.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
	Fix     string  `json:"fix,omitempty"`
}

// Report is the findings of all checks.
type Report struct {
	Findings []Finding `json:"findings"`
}

// Doctor has the ways into the cluster.
type Doctor struct {
	kube.Clients
	SystemNamespace string
}

// exam is one run of the checks, with the facts that several of them need.
type exam struct {
	Doctor
	Report
	autoscaler *appsv1.Deployment
	knative    release.Release
	// overrideErr is why the autoscaler's override of the release is malformed.
	overrideErr error
	// knativeErr is why the labels that name the release cannot be read.
	knativeErr error
	// fiberRevision names one Revision that needs fibers, if there is any.
	fiberRevision    string
	fiberRevisionErr error
	// current is the check that runs.
	current string
}

// Examine runs every check. It fails only if it finds no autoscaler to look at.
func (d Doctor) Examine(ctx context.Context) (Report, error) {
	autoscaler, err := d.Kube.AppsV1().Deployments(d.SystemNamespace).Get(ctx, "autoscaler", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return Report{}, fmt.Errorf("the namespace %s has no Deployment autoscaler: install Knative Serving, or name its namespace with --system-namespace", d.SystemNamespace)
	} else if err != nil {
		return Report{}, fmt.Errorf("reading the autoscaler's Deployment: %w", err)
	}
	e := &exam{Doctor: d, autoscaler: autoscaler}
	if e.knative, e.overrideErr = release.ParseOverride(e.variable(release.OverrideVariable)); !e.knative.Known() {
		e.knative, e.knativeErr = release.Find(ctx, d.Kube, d.SystemNamespace)
	}
	e.fiberRevision, e.fiberRevisionErr = e.findFiberRevision(ctx)
	for _, check := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"versions", e.versions}, {"image", e.image}, {"rights", e.rights}, {"settings", e.settings},
		{"crd", e.crd}, {"sidecar", e.sidecar}, {"activators", e.activators}, {"rollouts", e.rollouts}, {"explain", e.explain}, {"metrics", e.metrics},
	} {
		e.current = check.name
		if err := check.run(ctx); apierrors.IsForbidden(err) {
			e.find(Unchecked, err.Error(), "Run this as a user who has that right")
		} else if err != nil {
			e.find(Unchecked, err.Error(), "")
		}
	}
	return e.Report, ctx.Err()
}

func (e *exam) find(verdict Verdict, message, fix string) {
	e.Findings = append(e.Findings, Finding{e.current, verdict, message, fix})
}

// allClear finds that the current check is OK, unless it has found something else.
func (e *exam) allClear(message string) {
	if !slices.ContainsFunc(e.Findings, func(f Finding) bool { return f.Check == e.current }) {
		e.find(OK, message, "")
	}
}

// kubectl returns a command for Knative's namespace.
func (e *exam) kubectl(arguments string) string {
	return "kubectl -n " + e.SystemNamespace + " " + arguments
}

// Count returns how many findings have the verdict.
func (r Report) Count(verdict Verdict) (count int) {
	for _, f := range r.Findings {
		if f.Verdict == verdict {
			count++
		}
	}
	return count
}

func (r Report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, f := range r.Findings {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", f.Verdict, f.Check, explain.Printable(f.Message))
		if f.Fix != "" {
			_, _ = fmt.Fprintf(table, "\t\tFix: %s\n", explain.Printable(f.Fix))
		}
	}
	_ = table.Flush()
	return text.String()
}
