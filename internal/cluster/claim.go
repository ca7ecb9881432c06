package cluster

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// lastClaim is the latest Claim of a Revision that this replica scales.
type lastClaim struct {
	ledger.Claim
	at time.Time
	// publish means that other replicas share its room, and cannot tell the Claim from its replica count.
	publish bool
}

// Claim implements scaling.World. It gathers what the ledger needs to know, and leaves the answer to that.
func (w *world) Claim(claim ledger.Claim, now time.Time) ledger.Allowance {
	var s ledger.Situation
	if !claim.AsStock() {
		s = w.situation(claim.Moving, now)
	}
	w.family = family{} // The decision ends here.
	onNodes := w.nodeAnswer(w.key, now)
	s.Wait, s.Yield = onNodes.Wait, onNodes.Yield
	if b := w.book(w.key.Namespace); b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		s.Quotas = &b.Book
	}
	allowance := w.claimant.Claim(claim, s, now)
	if !w.KnowsQuotas() {
		allowance.Unclaimed = 1 // That is as much as a dry run can show.
	}

	publish := s.Quotas != nil && s.Quotas.Shared() && (claim.Total() > claim.Needed || allowance.Pods(claim) < claim.Needed)
	if onNodes.Shared {
		_, _, _, buffered := w.Buffered(w.key)
		publish = publish || buffered || claim.Spare+claim.Standing > 0
	}
	w.record(lastClaim{claim, now, publish})
	return allowance
}

// situation returns how the Revision's pods fare, and those of the Revisions that its traffic moves to or from.
func (w *world) situation(moving bool, now time.Time) (s ledger.Situation) {
	if w.family.self == nil {
		w.family = w.familyOf(w.key)
	}
	for _, member := range w.family.newer() {
		if key := keyOf(member); starting(w.Autoscaler(key)) {
			s.SuccessorStarting = true
			s.SuccessorRefused += w.refusedPods(key, now)
			s.PartnerBlocked = s.PartnerBlocked || moving && w.blocked(key, now)
		}
	}
	if moving {
		for _, route := range w.family.routesToMembers() {
			for name := range w.statusShares(route) {
				s.PartnerBlocked = s.PartnerBlocked || name != w.key.Name && w.blocked(types.NamespacedName{Namespace: w.key.Namespace, Name: name}, now)
			}
		}
	}
	deployment := w.Deployment(w.key)
	if deployment == nil || w.family.self == nil {
		return ledger.Situation{PartnerBlocked: s.PartnerBlocked}
	}
	s.Pods = countPods(w.Pods(w.key), now).forLedger(deployment)
	return s
}

// record keeps a Claim for the book of nodes, and announces a change in what is to be published.
func (w *world) record(claim lastClaim) {
	claim.Moving = false // It is not published, so a change of it alone is no news.
	entry, _ := w.claims.Swap(w.key, claim)
	if w.Autoscaler(w.key) == nil {
		w.claims.Delete(w.key) // autoscalerChanged may have run already.
	}
	if before, _ := entry.(lastClaim); before.publish != claim.publish || claim.publish && before.Claim != claim.Claim {
		w.announce(w.key.Namespace, w.key.Name)
	}
}

func (v *View) lastClaim(key types.NamespacedName) lastClaim {
	entry, _ := v.claims.Load(key)
	claim, _ := entry.(lastClaim)
	return claim
}

func (v *View) anyClaim(holds func(types.NamespacedName, ledger.Claim) bool) bool {
	for key, last := range v.claims.Range {
		if holds(key.(types.NamespacedName), last.(lastClaim).Claim) {
			return true
		}
	}
	return false
}

// ClaimToPublish returns a Revision's Claim, and whether other replicas need to know it.
func (v *View) ClaimToPublish(key types.NamespacedName) (ledger.Claim, bool) {
	last := v.lastClaim(key)
	return last.Claim, last.publish
}

// blocked reports whether a Revision's pods are refused, or wait for a node.
func (v *View) blocked(key types.NamespacedName, now time.Time) bool {
	return v.refusedPods(key, now) > 0 || v.nodeAnswer(key, now).Wait.Pods > 0
}

func (v *View) refusedPods(key types.NamespacedName, now time.Time) int32 {
	deployment := v.Deployment(key)
	if deployment == nil || kube.Refusal(deployment) == "" {
		return 0
	}
	pods := countPods(v.Pods(key), now).forLedger(deployment)
	return max(pods.Asked-pods.Existing, 0)
}
