package cluster

import (
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/knative/quota"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// book is the ledger of one namespace's quotas. Each has a lock of its own, so that no namespace can keep another waiting.
type book struct {
	mu sync.Mutex
	ledger.Book
	// accounts are the Revisions as they were last read. Reading all of them for each Census would cost too much.
	accounts map[string]*ledger.Account
	// lines, limit and config are what they were read under.
	lines    quota.Lines
	limit    *settings.SpareLimit
	config   *config
	injected injections

	// changed lists the Revisions to read again. It has another lock, so that no informer waits for a recount.
	changedMu sync.Mutex
	changed   sets.Set[string]
}

// KnowsQuotas reports whether they can be read, which stock Knative's rights do not allow.
func (v *View) KnowsQuotas() bool { return v.quotas.Err() == nil }

func (v *View) quotasIn(namespace string) []*corev1.ResourceQuota {
	if !v.KnowsQuotas() {
		return nil
	}
	return v.quotas.List(namespace)
}

// book returns nil for a namespace with neither a quota nor a spare-limit.
func (v *View) book(namespace string) *book {
	if len(v.quotasIn(namespace)) == 0 && v.spareLimit(namespace) == nil {
		v.books.Delete(namespace)
		return nil
	}
	entry, kept := v.books.Load(namespace)
	if !kept {
		b := &book{changed: sets.New[string](), injected: injections{byRevision: map[string]corev1.PodSpec{}}}
		b.Count = func(now time.Time) ledger.Census { return v.census(b, namespace, now) }
		entry, _ = v.books.LoadOrStore(namespace, b)
	}
	return entry.(*book)
}

// watchAccounts marks an Account as changed whenever anything that goes into it does.
func (v *View) watchAccounts() {
	// Whether room is kept for a Revision's rollout depends on its siblings.
	withSiblings := func(object metav1.Object) {
		if _, kept := v.books.Load(object.GetNamespace()); kept {
			v.accountChanged(keyOf(object))
			for _, sibling := range v.revisionsOf(object.GetNamespace(), object.GetLabels()[serving.ConfigurationLabelKey]) {
				v.accountChanged(keyOf(sibling))
			}
		}
	}
	kube.OnChange(v.pods, func(_, pod *corev1.Pod) { v.accountChanged(revisionOf(pod)) })
	kube.OnChange(v.deployments, func(_, d *appsv1.Deployment) {
		v.accountChanged(revisionOf(d))
		if revision := v.Revision(revisionOf(d)); revision != nil {
			withSiblings(revision)
		}
	})
	kube.OnChange(v.revisions, func(_, revision *servingv1.Revision) { withSiblings(revision) })
	kube.OnChange(v.autoscalers, func(_, pa *autoscalingv1alpha1.PodAutoscaler) { withSiblings(pa) })
	v.limitRanges.OnChange(func(r *corev1.LimitRange) { v.allAccountsChanged(r.Namespace) })
	v.runtimeClasses.OnChange(func(*nodev1.RuntimeClass) {
		for namespace := range v.books.Range {
			v.allAccountsChanged(namespace.(string))
		}
	})
	v.quotas.OnChange(func(q *corev1.ResourceQuota) { v.book(q.Namespace) }) // It drops a book that is of no more use.
	v.namespaces.OnChange(func(namespace *corev1.Namespace) {
		v.spareLimits.Delete(namespace.Name)
		if v.namespaces.Get("", namespace.Name) == nil {
			v.books.Delete(namespace.Name)
		}
	})
}

// parsedLimit is a namespace's spare-limit, with what it was read from.
type parsedLimit struct {
	*settings.SpareLimit
	namespace *corev1.Namespace
	config    *config
}

// spareLimit returns the same pointer until the Namespace or the ConfigMap changes.
func (v *View) spareLimit(name string) *settings.SpareLimit {
	namespace, config := v.namespaces.Get("", name), v.config.Load()
	if namespace == nil || len(namespace.Annotations) == 0 {
		return config.defaults.SpareLimit
	}
	entry, _ := v.spareLimits.Load(name)
	parsed, _ := entry.(parsedLimit)
	if parsed.namespace != namespace || parsed.config != config {
		inForce, _ := config.defaults.WithLevels(settings.Annotations{Namespace: namespace.Annotations})
		parsed = parsedLimit{inForce.SpareLimit, namespace, config}
		v.spareLimits.Store(name, parsed)
	}
	return parsed.SpareLimit
}

func (v *View) allAccountsChanged(namespace string) {
	for _, deployment := range v.deploymentsIn(namespace) {
		v.accountChanged(revisionOf(deployment))
	}
}

func (v *View) accountChanged(key types.NamespacedName) {
	if entry, kept := v.books.Load(key.Namespace); kept {
		b := entry.(*book)
		b.changedMu.Lock()
		defer b.changedMu.Unlock()
		b.changed.Insert(key.Name)
	}
}

// census brings a book's accounts up to date. It needs the book's lock.
func (v *View) census(b *book, namespace string, now time.Time) ledger.Census {
	key := func(name string) types.NamespacedName { return types.NamespacedName{Namespace: namespace, Name: name} }
	lines, limit := quota.LinesOf(v.quotasIn(namespace)), v.spareLimit(namespace)
	if config := v.config.Load(); config != b.config || limit != b.limit || !lines.ChargeLike(b.lines) {
		b.accounts, b.lines, b.limit, b.config = map[string]*ledger.Account{}, lines, limit, config
		v.allAccountsChanged(namespace)
	}
	b.changedMu.Lock()
	changed := b.changed
	b.changed = sets.New[string]()
	b.changedMu.Unlock()

	learned := false
	for name := range changed {
		learned = b.injected.learn(v, key(name), now) || learned
	}
	for name, account := range b.accounts {
		// No event tells that a grace period is over, or that the guess of a first pod's cost has changed.
		if account.Terminating > 0 || learned && account.Existing == 0 {
			changed.Insert(name)
		}
	}
	for name := range changed {
		if deployment := v.Deployment(key(name)); deployment != nil {
			b.accounts[name] = v.account(b, deployment, now)
		} else {
			delete(b.accounts, name)
		}
	}
	// No event tells of a change of leader either.
	for name, account := range b.accounts {
		account.Remote = !v.scalers.Owns(key(name))
	}
	return ledger.Census{Lines: v.withRefusals(namespace, lines, now), SpareLimit: quota.LinesOfLimit(limit).Ledger(), Accounts: b.accounts}
}

func (v *View) account(b *book, deployment *appsv1.Deployment, now time.Time) *ledger.Account {
	key := revisionOf(deployment)
	pods, f := countPods(v.Pods(key), now), v.familyOf(key)
	if pods.sample == nil {
		pods.sample = v.admitted(deployment, b.injected.likely(key.Name, &f))
	}
	account := &ledger.Account{Pods: pods.forLedger(deployment), Cost: b.lines.Cost(pods.sample), SpareCost: quota.LinesOfLimit(b.limit).Cost(pods.sample)}
	account.Terminating -= pods.overdue
	if pa := v.Autoscaler(key); pa != nil {
		account.Rollout, account.Published = f.rolloutPods(pa, account.Asked), v.publishedClaim(pa)
	}
	return account
}

// rolloutPods returns the first pods that Knative is yet to ask for, if the Revision is the newest of its
// Configuration: the rest of its own while it starts, and after that those of a successor like it.
func (f *family) rolloutPods(pa *autoscalingv1alpha1.PodAutoscaler, asked int32) int32 {
	replaces := func(member *servingv1.Revision) bool {
		theirs := f.Autoscaler(keyOf(member))
		return theirs != nil && !failed(theirs) && f.Deployment(keyOf(member)) != nil
	}
	retired := !starting(pa) && pa.Spec.Reachability == autoscalingv1alpha1.ReachabilityUnreachable
	if f.self == nil || failed(pa) || retired || slices.ContainsFunc(f.newer(), replaces) {
		return 0
	}
	// A new Revision's min-scale applies only once a Route has found it.
	pods := plausible.Within(max(f.routedMinScale(pa), kparesources.GetInitialScale(f.config.Load().knative, pa), 1), plausible.LargestLoad)
	if starting(pa) {
		return max(pods-asked, 0)
	}
	return pods
}
