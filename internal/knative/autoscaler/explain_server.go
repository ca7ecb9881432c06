package autoscaler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"github.com/headroom/headroom/internal/knative/explanation"
)

// explainHandler serves explanation.Path and nothing else: whoever may use headroom explain reaches all that is on its port.
// Without peers, it tells of this replica's decisions alone.
func explainHandler(self string, decisionOf func(types.UID) *explanation.Decision, others *peers) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+explanation.Path, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		uids := strings.FieldsFunc(query.Get(explanation.UIDs), func(r rune) bool { return r == ',' })
		if len(uids) > explanation.MostUIDs {
			http.Error(w, fmt.Sprintf("a query may have at most %d UIDs", explanation.MostUIDs), http.StatusBadRequest)
			return
		}
		answer := explanation.Answer{Decisions: map[types.UID]*explanation.Decision{}}
		var elsewhere []string
		slices.Sort(uids)
		for _, uid := range slices.Compact(uids) {
			if d := decisionOf(types.UID(uid)); d != nil {
				d.Autoscaler, answer.Decisions[types.UID(uid)] = self, d
			} else {
				elsewhere = append(elsewhere, uid)
			}
		}
		if others != nil && len(elsewhere) > 0 && !query.Has(fromPeer) {
			others.complete(r.Context(), &answer, elsewhere)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // The asker has left.
	})
	return mux
}

// serveExplain serves until the context ends. It only logs a failure, since scaling must go on without it.
func serveExplain(ctx context.Context, address string, handler http.Handler) {
	server := &http.Server{
		Addr: address, Handler: handler, MaxHeaderBytes: 32 << 10,
		ReadTimeout: 5 * time.Second, WriteTimeout: peerTimeout + 10*time.Second, IdleTimeout: 2 * peerIdleTimeout,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		logging.FromContext(ctx).Errorf("This replica cannot answer headroom explain: %v", err)
	}
}
