package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/base/words"
	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// Overview is the output of headroom explain without a name. The JSON of its types is a format to keep.
type Overview struct {
	Services []Row `json:"services"`
	// Saved sums up that of the Services.
	Saved *Saved `json:"saved,omitempty"`
	// GPUs is set only for all namespaces, and if the nodes have any.
	GPUs []GPUs `json:"gpus,omitempty"`
	// NoGPUs names the right that the caller lacks to count them.
	NoGPUs string `json:"noGPUs,omitempty"`
}

// Row sums up the Revisions of a Service that have traffic or pods.
type Row struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Modes has more than one entry only if the Revisions differ, and none if Headroom decides for none.
	Modes []string `json:"modes"`
	Figures
	// IfActive is an estimate, and nil unless some Revision is in observe mode.
	IfActive *Figures `json:"ifActive,omitempty"`
	// IfStock is an estimate, and nil without Saved.
	IfStock *Figures `json:"ifStock,omitempty"`
	// Saved includes the older Revisions that still exist. It is nil unless some Revision has an estimate for stock.
	Saved *Saved `json:"saved,omitempty"`
	// Warnings are the reasons of those that hold now.
	Warnings []string `json:"warnings"`
}

// Figures are a Service's present size, and how its requests have fared.
type Figures struct {
	Pods      int32   `json:"pods"`
	SparePods float64 `json:"sparePods"`
	SpareGPUs float64 `json:"spareGPUs"`
	// WaitedPercent is an estimate for about the last hour, and nil until a request has come.
	WaitedPercent *float64 `json:"waitedPercent,omitempty"`

	recentRequests, recentWaited float64
}

// Survey explains each Service of a namespace, or of all and their GPUs if that is empty.
// If only the autoscalers cannot be asked, or the GPUs counted, it returns the rest along with the error.
func (g Gatherer) Survey(ctx context.Context, namespace string) (*Overview, error) {
	var services []*servingv1.Service
	var revisions []*servingv1.Revision
	var lists errgroup.Group
	lists.Go(func() (err error) {
		services, err = kube.List[servingv1.Service](ctx, g.Serving.ServingV1().Services(namespace), "")
		return err
	})
	lists.Go(func() (err error) {
		revisions, err = kube.List[servingv1.Revision](ctx, g.Serving.ServingV1().Revisions(namespace), "")
		return err
	})
	if err := lists.Wait(); err != nil {
		return nil, err
	}
	slices.SortFunc(services, func(a, b *servingv1.Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	o, places := &Overview{Services: make([]Row, len(services))}, map[types.NamespacedName]int{}
	for i, service := range services {
		o.Services[i] = Row{Namespace: service.Namespace, Name: service.Name, Modes: []string{}, Warnings: []string{}}
		places[types.NamespacedName{Namespace: service.Namespace, Name: service.Name}] = i
	}
	placeOf := func(r *servingv1.Revision) (int, bool) {
		i, found := places[types.NamespacedName{Namespace: r.Namespace, Name: r.Labels[serving.ServiceLabelKey]}]
		return i, found
	}
	revisions = slices.DeleteFunc(revisions, func(r *servingv1.Revision) bool {
		_, found := placeOf(r)
		return !found && (namespace != "" || len(gpusOf(r)) == 0) // One without a Service has no row, but may have spare GPUs.
	})

	decisions, err := g.decisions(ctx, revisions)
	for _, r := range revisions {
		i, found := placeOf(r)
		if !found {
			continue
		}
		row, d, gpus := &o.Services[i], decisions[r.UID], 0.0
		for _, amount := range gpusOf(r) {
			gpus += float64(amount)
		}
		row.Saved, o.Saved = row.Saved.with(d, gpus), o.Saved.with(d, gpus)
		if _, routed := trafficOf(services[i], r.Name); routed || podsOf(r) > 0 || r.Name == services[i].Status.LatestCreatedRevisionName {
			row.add(podsOf(r), gpus, d)
		}
	}
	for i := range o.Services {
		row := &o.Services[i]
		if !slices.Contains(row.Modes, settings.Observe.String()) {
			row.IfActive = nil
		}
		if row.Saved == nil {
			row.IfStock = nil
		}
	}
	if namespace == "" {
		err = errors.Join(err, g.addGPUs(ctx, o, revisions, decisions))
	}
	return o, err
}

func podsOf(r *servingv1.Revision) int32 {
	return max(ptr.Deref(r.Status.DesiredReplicas, 0), ptr.Deref(r.Status.ActualReplicas, 0))
}

// add takes a Revision with so many pods, and GPUs in each. Where it has no estimate for a mode, it counts as it is.
func (row *Row) add(pods int32, gpus float64, d *explanation.Decision) {
	known := cmp.Or(d, &explanation.Decision{})
	row.Figures.add(pods, gpus, known.Gain)
	estimated := func(f *Figures, estimate *explanation.Estimate) *Figures {
		if f = cmp.Or(f, &Figures{}); estimate != nil {
			f.add(estimate.Pods.Total, gpus, estimate.Gain)
		} else {
			f.add(pods, gpus, known.Gain)
		}
		return f
	}
	if row.IfActive, row.IfStock = estimated(row.IfActive, known.IfActive), estimated(row.IfStock, known.IfStock); d == nil {
		return
	}
	row.Modes = withOnce(row.Modes, cmp.Or(d.Mode, settings.Active.String()))
	for _, warning := range d.Warnings {
		row.Warnings = withOnce(row.Warnings, warning.Reason)
	}
}

func withOnce(sorted []string, item string) []string {
	return sets.List(sets.New(sorted...).Insert(item))
}

func (f *Figures) add(pods int32, gpus float64, gain explanation.Gain) {
	f.Pods += pods
	if gain.Cost != nil {
		f.SparePods, f.SpareGPUs = f.SparePods+gain.Cost.SparePods, f.SpareGPUs+gpus*gain.Cost.SparePods
	}
	if w := gain.Waits; w != nil && w.Recent > 0 {
		f.recentRequests, f.recentWaited = f.recentRequests+w.Recent, f.recentWaited+w.Recent*w.Percent/100
		f.WaitedPercent = ptr.To(100 * f.recentWaited / f.recentRequests)
	}
}

// String is a table with a row for each Service, and one of the GPUs.
func (o *Overview) String() string { return o.serviceTable() + o.gpuTable() }

func (o *Overview) serviceTable() string {
	if len(o.Services) == 0 {
		return "No Knative Services found. -A looks in all namespaces.\n"
	}
	observed := slices.ContainsFunc(o.Services, func(row Row) bool { return row.IfActive != nil })
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	line := func(cells []string, ifActive, ifStock, warnings string) {
		if observed {
			cells = append(cells, ifActive)
		}
		if o.Saved != nil {
			cells = append(cells, ifStock)
		}
		for _, cell := range cells {
			_, _ = fmt.Fprint(table, Printable(cell), "\t")
		}
		_, _ = fmt.Fprintln(table, Printable(warnings))
	}
	line([]string{"NAMESPACE", "SERVICE", "MODE", "PODS", "SPARE", "SPARE GPUS", "WAITED*"}, "IF ACTIVE*", "IF STOCK*", "WARNINGS")
	for _, row := range o.Services {
		modes, spare, gpus := "-", "-", "-"
		if len(row.Modes) > 0 {
			modes, spare, gpus = strings.Join(row.Modes, ","), fmt.Sprintf("%.1f", row.SparePods), fmt.Sprintf("%.1f", row.SpareGPUs)
		}
		line([]string{row.Namespace, row.Name, modes, fmt.Sprint(row.Pods), spare, gpus, row.waited()},
			row.IfActive.estimate(), row.IfStock.estimate(), cmp.Or(strings.Join(row.Warnings, ","), "-"))
	}
	_ = table.Flush() // A strings.Builder does not fail.
	return b.String() + o.savings() + "\n* An estimate. The waiting in the table is that of about the last hour.\n"
}

func (f *Figures) estimate() string {
	switch {
	case f == nil:
		return "-"
	case f.WaitedPercent == nil:
		return words.Count(f.Pods, "pod")
	}
	return words.Count(f.Pods, "pod") + ", " + f.waited() + " waited"
}

func (f *Figures) waited() string {
	if f.WaitedPercent == nil {
		return "-"
	}
	return fmt.Sprintf("%.2f%%", *f.WaitedPercent)
}
