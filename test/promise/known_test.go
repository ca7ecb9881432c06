package promise

import (
	"os"
	"strconv"
	"strings"
	"testing"
)

// knownFailures has, for each named scenario that Headroom fails, a pattern for each Violation. The test demands just these.
var knownFailures = map[string][]string{
	"a good deploy, and then one that never starts": {`Routed: shop/app: v2 is routed at 6\d\d.*, waits for a newer Revision to succeed or fail$`},
	"a rollback 12 s after a rollout":               {`No harm: shop/app: \d+ of 120 requests wait, but on stock 0$`},
	"later pods crash before a short progress deadline": {
		`Routed: shop/app: v2 is routed never .*, fails \(stock: Ready\)$`, `Accounted for: shop/app: the traffic move to v2 has not ended`,
	},
	"the fix for a Revision that hangs":     {`No harm: shop/app: \d+ of 180 requests fail`},
	"containerConcurrency goes from 0 to 1": {`Expected: v2 asks for 100 pods, but on stock for 1$`},
	"the first pod flaps during a rollout":  {`Routed: shop/app: v2 is routed never .*, waits for its first pod`},
	"a restart while all pods count as spare": {
		`No harm: shop/app: \d+ of 300 requests wait, but on stock 0$`, `Expected: Headroom's answer falls from 8 pods to 0$`,
	},
	"auto, and metrics stop": {`Expected: Headroom's answer falls`},
	"five Services are redeployed together in a quota": {
		`No refusals: shop/c: .*scale-buffer`, `No refusals: shop/e: .*scale-buffer`, `Expected: \d+ pods are refused, but on stock 0$`,
	},
	"two buffers of 5 in a quota of 7":                     {`Expected: they end at 5 and 2 pods`},
	"an idle buffer holds the GPUs that a neighbour needs": {`No harm: shop/app: 11\d of 119 requests wait`},
	"a gradual rollout with six of eight GPUs busy":        {`Expected: \d+ of 470 requests wait over 5s`},
}

const knownSeedsFile = "testdata/known-seeds.txt"

// knownSeeds returns the failures of each seed that has some.
func knownSeeds(t *testing.T) map[uint64][]string {
	text, err := os.ReadFile(knownSeedsFile)
	if err != nil {
		t.Fatal(err)
	}
	known := map[uint64][]string{}
	for line := range strings.Lines(string(text)) {
		if number, failure, found := strings.Cut(line, ":"); found && line[0] != '#' {
			seed, err := strconv.ParseUint(number, 10, 64)
			if err != nil {
				t.Fatalf("%s: %v", knownSeedsFile, err)
			}
			known[seed] = append(known[seed], strings.TrimSpace(failure))
		}
	}
	return known
}
