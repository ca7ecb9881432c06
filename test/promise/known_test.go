package promise

import (
	"os"
	"strconv"
	"strings"
	"testing"
)

// knownFailures has, for each named scenario that Headroom fails, a pattern for each Violation. The test demands just these.
var knownFailures = map[string][]string{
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
