package promise

import (
	"os"
	"strconv"
	"strings"
	"testing"
)

// knownFailures has, for each named scenario that Headroom fails, a pattern for each Violation. The test demands just these.
var knownFailures = map[string][]string{
	"an idle buffer holds the GPUs that a neighbour needs":         waitsForADrain,
	"a buffer gives way with stock's rights":                       waitsForADrain,
	"a buffer gives way across replicas and small nodes":           waitsForADrain,
	"a buffer gives up its last pod, and its Revision stays Ready": {`No harm: shop/app: 3\d\d of 779 requests wait`},
	"a buffer keeps its room":                                      {`No harm: shop/app: 23\d of 239 requests wait`},
	// Stock never starts the new Revision, and so keeps all six pods.
	"a paced rollout with no GPU free": {`No harm: shop/app: [34]\d of 720 requests wait, but on stock 0`},
}

// On stock the GPUs are free. A spare pod takes 30 s to leave one.
var waitsForADrain = []string{`No harm: shop/app: 1[89]\d of 239 requests wait`}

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
