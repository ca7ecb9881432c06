package simulator

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/ledger/nodes"
)

// A pod takes one GPU, so it makes no difference how those are spread over nodes. One has them all.
const gpu, node = "gpu", "node"

// bookSeconds is how often the book is asked when only its own delays can change its answer. The shortest is so long.
const bookSeconds = 3

var (
	onlyGPUs = []string{gpu}
	podShape = nodes.Shape{Requests: nodes.Amounts{gpu: 1}, Constraints: anywhere{}}
)

type anywhere struct{}

func (anywhere) On(string) (nodes.Fit, bool)        { return nodes.Surely, true }
func (anywhere) Beside(nodes.Constraints) nodes.Fit { return nodes.Surely }

// gpus stands in for the scheduler, and keeps the ledger's book of nodes.
type gpus struct {
	// limit is 0 for none.
	limit int
	// asked counts the pods of all Revisions, with a GPU or without.
	asked int
	// pending has the pods without one, oldest first, and perhaps some that have since been removed.
	pending []*pod

	book   nodes.Book
	claims map[types.NamespacedName]*ledger.Claim
	// concerns means that the book's last answer was for some Revision.
	concerns bool
	// news means that pods or Claims have changed since.
	news bool
	// Each Census uses these again. Names has the node's name as often as one has needed it.
	occupants []nodes.Occupant
	names     []string
}

func (r *replay) placePending() {
	for g := &r.gpus; len(g.pending) > 0 && r.usage.pods < g.limit; g.pending = g.pending[1:] {
		if p := g.pending[0]; p.phase == pending {
			p.start(p.revision.service.drawStartup())
		}
	}
}

// shareGPUs has the book say who gives way, when the cluster would ask it. It reports whether to do so again in a second.
func (r *replay) shareGPUs() bool {
	g := &r.gpus
	if len(g.pending) == 0 && !g.concerns {
		return false
	} else if !g.news && int64(r.now)%bookSeconds != 0 {
		return true
	}
	g.news = false
	var waits, unplaced, warm, spare bool
	for _, s := range r.services {
		v := s.serving
		if v.count[pending] > 0 {
			o := g.occupant(v)
			waits, unplaced = waits || o.Waiting() > 0 || o.Stranded(), true
		}
		warm, spare = warm || v.claim.Warm(), spare || v.claim.Total() > v.claim.Firm()
	}
	if !unplaced {
		g.pending = g.pending[:0]
	}
	if !g.concerns && (!spare || !waits && (!unplaced || !warm)) {
		return unplaced
	}

	answers := g.book.Answer(r.census(), r.clock()).For
	g.concerns = len(answers) > 0
	for _, s := range r.services {
		v, before := s.serving, s.serving.onNodes.Yield
		v.onNodes = answers[v.key]
		if before.To = v.onNodes.Yield.To; v.onNodes.Yield != before && v.headroom != nil { // For whom it gives way changes no size.
			s.wake()
			v.refresh()
		}
	}
	return true
}

func (r *replay) census() nodes.Census {
	g := &r.gpus
	g.occupants = g.occupants[:0]
	for _, s := range r.services {
		if s.usage.pods > 0 || s.serving.count[pending] > 0 {
			g.occupants = append(g.occupants, g.occupant(s.serving))
		}
	}
	return nodes.Census{
		Occupants: g.occupants, Claim: func(key types.NamespacedName) ledger.Claim { return *g.claims[key] },
		Node: func(string) nodes.Node {
			return nodes.Node{Allocatable: nodes.Amounts{gpu: float64(g.limit)}, Others: nodes.Amounts{}}
		},
	}
}

func (g *gpus) occupant(v *revision) nodes.Occupant {
	onNode := func(pods int32) []string {
		for len(g.names) < int(pods) {
			g.names = append(g.names, node)
		}
		return g.names[:pods]
	}
	o := nodes.Occupant{
		Key: v.key, Claim: v.claim, Shape: podShape, Ready: v.count[ready], Unplaced: v.count[pending],
		Placed: onNode(v.count[starting] + v.count[ready]), Leaving: onNode(v.count[draining] + v.count[drained]),
	}
	if v.headroom == nil {
		o.Claim = ledger.Claim{Needed: v.replicas}
	}
	if o.Unplaced > 0 {
		pods := v.classes[0].pods
		o.Lacks, o.UnplacedSince = onlyGPUs, timeAt(pods[slices.IndexFunc(pods, func(p *pod) bool { return p.phase == pending })].madeAt)
	}
	return o
}
